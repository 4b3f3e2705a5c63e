-- Put apps in their pools. One that is waiting in its old pool's queue moves too.
for _, entry in ipairs(cjson.decode(ARGV[1])) do
  if entry.pool == "" then
    redis.call("HDEL", P .. "pools", entry.app)
  else
    redis.call("HSET", P .. "pools", entry.app, entry.pool)
  end
  if redis.call("HEXISTS", P .. "app:" .. entry.app, "queue") == 1 then enqueue(entry.app) end
end
return messages
