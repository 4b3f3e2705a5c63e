-- Queue apps whose timer is due, whose worker or watcher died, or whose message was lost, and those that were deferred.
local limit, grace = tonumber(ARGV[1]), tonumber(ARGV[2])
local lull, longest_deferral = tonumber(ARGV[4]), tonumber(ARGV[5])

local function is_lull()
  for _, queue in ipairs(redis.call("SMEMBERS", P .. "queues")) do
    if not string.find(queue, "^reconciler%.polls") and (redis.call("EXISTS", P .. "waiting:" .. queue) == 1
      or tonumber(redis.call("HGET", P .. "served", queue) or 0) > now - lull)
    then
      return false
    end
  end
  return true
end

if redis.call("EXISTS", P .. "deferred") == 1 then
  local latest = stamp(now - (is_lull() and lull or longest_deferral))
  local apps = redis.call("ZRANGEBYSCORE", P .. "deferred", "-inf", latest, "WITHSCORES", "LIMIT", 0, limit)
  for i = 1, #apps, 2 do
    redis.call("ZREM", P .. "deferred", apps[i])
    trigger(apps[i], 2, "new commit", now - tonumber(apps[i + 1]), false)
  end
end

for _, app in ipairs(due("timers", limit)) do
  redis.call("ZREM", P .. "timers", app)
  trigger(app, 1, redis.call("HGET", P .. "app:" .. app, "wake_reason") or "timer", nil, false)
end

for _, app in ipairs(due("leases", limit)) do
  if redis.call("EXISTS", P .. "lock:" .. app) == 0 then
    redis.call("ZREM", P .. "leases", app)
    trigger(app, 1, "its last worker stopped", nil, false)
  end
end

for _, cluster in ipairs(due("watch-deadlines", limit)) do
  redis.call("ZREM", P .. "watch-deadlines", cluster)
  redis.call("DEL", P .. "watch-news:" .. cluster)
  redis.call("SUNIONSTORE", P .. "watch-lost", P .. "watch-lost", P .. "watch-apps:" .. cluster)
end
for _, app in ipairs(redis.call("SPOP", P .. "watch-lost", limit)) do
  trigger(app, 2, "its watcher stopped", nil, false)
end

-- Queues are first in, first out: a message is lost if its queue is empty or has served later ones.
local function lost_until(queue)
  local reached = redis.call("LLEN", queue) == 0 and now or tonumber(redis.call("HGET", P .. "served", queue) or 0)
  return stamp(reached - grace)
end

for _, queue in ipairs(redis.call("SMEMBERS", P .. "queues")) do
  local lost = redis.call("ZRANGEBYSCORE", P .. "waiting:" .. queue, "-inf", lost_until(queue), "LIMIT", 0, limit)
  for _, app in ipairs(lost) do
    redis.call("ZREM", P .. "waiting:" .. queue, app)
    unqueue(app)
    enqueue(app)
  end
end

-- A batch whose message was lost, or whose worker died, is reconciled app by app. One that only waits in a long queue is
-- not: its reconciles would lengthen that queue, and a large fleet would never come to rest again.
for _, line in ipairs(redis.call("SMEMBERS", P .. "side-lines")) do
  local queue = string.match(line, "^resting%.(.+)$")
  local overdue = queue and lost_until(queue) or stamp(now - tonumber(ARGV[3]))
  if redis.call("ZCOUNT", P .. "waiting:" .. line, "-inf", overdue) > 0 then
    -- Those that came later may have been counting on the same message.
    local latest = queue and "+inf" or overdue
    for _, app in ipairs(redis.call("ZREVRANGEBYSCORE", P .. "waiting:" .. line, latest, "-inf", "LIMIT", 0, limit)) do
      redis.call("ZREM", P .. "waiting:" .. line, app)
      end_rest(app)
    end
  end
end
return messages
