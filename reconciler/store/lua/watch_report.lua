-- One turn of a cluster's watcher: renew its lease, update the index, wake apps, and fetch apps whose objects changed.
local cluster, token, turn, seconds = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local reports, trust, heard, limit = cjson.decode(ARGV[5]), ARGV[6], ARGV[7], tonumber(ARGV[8])
local lease, news = P .. "watch-lease:" .. cluster, P .. "watch-news:" .. cluster

-- An earlier turn means that Redis came back with older data, and so lacks some of what it was told.
local holder, last_turn = unpack(redis.call("HMGET", lease, "token", "turn"))
if holder ~= token or tonumber(last_turn) < turn - 1 then return false end
redis.call("HSET", lease, "turn", turn)
if trust ~= "" then redis.call("HSET", lease, "trust", trust, "at", stamp(now)) end
hold_cluster(cluster, seconds)

for _, report in ipairs(reports) do
  local app, id, live, wake = unpack(report)
  local followed_on, text = unpack(redis.call("HMGET", P .. "watch:" .. app, "cluster", id))
  if followed_on == cluster and text then
    local seen = versions(text).seen
    redis.call("HSET", P .. "watch:" .. app, id, seen .. " " .. live)
    if wake ~= "later" then
      if redis.call("EXISTS", P .. "lock:" .. app) == 1 then
        redis.call("SADD", P .. "watch-pending:" .. app, id)
      elseif is_unseen(seen, live) or (wake == "if different" and not is_same(seen, live)) then
        trigger(app, 1, change_to(id, live), nil, false)
      end
    end
  end
end

redis.call("ZREMRANGEBYSCORE", news, "-inf", heard)
return {messages, redis.call("ZRANGE", news, 0, limit - 1, "WITHSCORES")}
