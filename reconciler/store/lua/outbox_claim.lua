-- Take one due letter, and put off its next try, so that no other worker sends it meanwhile.
for _, id in ipairs(due("outbox", 20)) do
  local body = redis.call("HGET", P .. "letter:" .. id, "body")
  if body then
    redis.call("ZADD", P .. "outbox", stamp(now + tonumber(ARGV[1])), id)
    return {id, redis.call("HINCRBY", P .. "letter:" .. id, "tries", 1), body}
  end
  redis.call("ZREM", P .. "outbox", id)
end
return {}
