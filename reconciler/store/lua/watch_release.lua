-- Give up a cluster. Its apps are woken unless another watcher takes it within `grace`.
local cluster, token, grace = ARGV[1], ARGV[2], tonumber(ARGV[3])
if redis.call("HGET", P .. "watch-lease:" .. cluster, "token") ~= token then return 0 end
redis.call("DEL", P .. "watch-lease:" .. cluster, P .. "watch-news:" .. cluster)
redis.call("ZADD", P .. "watch-deadlines", stamp(now + grace), cluster)
return 1
