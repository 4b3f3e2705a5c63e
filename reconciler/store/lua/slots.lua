-- Put before the scripts that give out or take back a cluster's slots.
-- No slot is kept for a woken app, which may be behind thousands in its queue. If it is this late, another is woken.
local WOKEN_SECONDS = 3

local function free_slots(cluster, cap)
  if redis.call("EXISTS", P .. "stalled:" .. cluster) == 1 then return 0 end
  local slots = P .. "slots:" .. cluster
  if redis.call("ZCARD", slots) >= cap then
    for _, app in ipairs(due("slots:" .. cluster, 1000)) do
      if redis.call("EXISTS", P .. "lock:" .. app) == 0 then redis.call("ZREM", slots, app) end
    end
  end
  return cap - redis.call("ZCARD", slots)
end

local function wake(cluster)
  local cap = tonumber(redis.call("HGET", P .. "crowded", cluster))
  if not cap then return end
  -- Behind an open breaker tasks end at once, and need no slot.
  local is_open = redis.call("HEXISTS", P .. "breakers", cluster) == 1
  local woken = P .. "woken:" .. cluster
  redis.call("ZREMRANGEBYSCORE", woken, "-inf", stamp(now - WOKEN_SECONDS))
  local room = math.min(is_open and math.huge or free_slots(cluster, cap) - redis.call("ZCARD", woken), 500)
  while room > 0 do
    local app = redis.call("ZPOPMIN", P .. "parked:" .. cluster)[1]
    if not app then return redis.call("HDEL", P .. "crowded", cluster) end
    if redis.call("HEXISTS", P .. "app:" .. app, "lane") == 1 then
      if not is_open then redis.call("ZADD", woken, stamp(now), app) end
      enqueue(app)
      room = room - 1
    end
  end
end

local function refuse(app, cluster)
  redis.call("SADD", P .. "refused:" .. cluster, app)
  redis.call("HSET", P .. "app:" .. app, "refused", cluster)
end

local function release(app, cluster)
  redis.call("ZREM", P .. "slots:" .. cluster, app)
  if redis.call("HEXISTS", P .. "breakers", cluster) == 1 then refuse(app, cluster) end
  wake(cluster)
end
