-- Take a cluster's lease, if it is free or this watcher's own. No kind is trusted until the new holder says so.
local cluster, watcher, token, seconds = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local lease = P .. "watch-lease:" .. cluster
if (redis.call("HGET", lease, "watcher") or watcher) ~= watcher then return 0 end
redis.call("DEL", lease, P .. "watch-news:" .. cluster)
redis.call("HSET", lease, "watcher", watcher, "token", token, "turn", 0)
hold_cluster(cluster, seconds)
return 1
