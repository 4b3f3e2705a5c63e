local most, remembered = tonumber(ARGV[1]), ARGV[2]
for index = 3, #ARGV, 2 do
  local id = ARGV[index]
  if redis.call("SET", P .. "notified:" .. id, 1, "NX", "EX", remembered) then
    redis.call("HSET", P .. "letter:" .. id, "body", ARGV[index + 1])
    redis.call("EXPIRE", P .. "letter:" .. id, 2 * 86400)
    redis.call("ZADD", P .. "outbox", stamp(now), id)
  end
end
redis.call("ZREMRANGEBYRANK", P .. "outbox", 0, -most - 1)
