-- Decide which tasks may touch a cluster. Returns {verdict, reason, messages}.
-- A slot belongs to an app while it holds its lock. After this long, a full cluster checks that it still does.
local CHECK_SECONDS = 10
-- A parked app of a less urgent lane counts as this much younger, so it waits longer but never starves.
local LANE_SECONDS = 30

-- Undo `begin`. Requests and the times of triggers were never taken away.
local function put_back(app, lane, reason)
  local pending = redis.call("HGET", P .. "app:" .. app, "lane")
  if not pending or lane <= tonumber(pending) then
    redis.call("HSET", P .. "app:" .. app, "lane", lane, "reason", reason)
  end
  redis.call("DEL", P .. "lock:" .. app)
  redis.call("ZREM", P .. "leases", app)
end

local function admit(app, token, lane, reason, cluster, version, cap, pool, worker_pool)
  lane, cap = tonumber(lane), tonumber(cap)
  if not owns(app, token) then return "lost" end
  if pool == "" then redis.call("HDEL", P .. "pools", app) else redis.call("HSET", P .. "pools", app, pool) end
  if pool ~= worker_pool then
    if redis.call("HGET", P .. "empty-pools", pool) == "reported" then return "no worker" end
    put_back(app, lane, reason)
    enqueue(app)
    return "rerouted"
  end

  local breaker = cjson.decode(redis.call("HGET", P .. "breakers", cluster) or "{}")
  if breaker.version == version then
    refuse(app, cluster)
    return "open", breaker.reason
  end

  local slots = P .. "slots:" .. cluster
  redis.call("ZREM", slots, app)
  local was_next = redis.call("ZREM", P .. "woken:" .. cluster, app) == 1
  if free_slots(cluster, cap) > 0 then
    redis.call("ZADD", slots, stamp(now + CHECK_SECONDS), app)
    redis.call("ZREM", P .. "parked:" .. cluster, app)
    redis.call("HSET", P .. "app:" .. app, "slot", cluster)
    return "admitted"
  end
  put_back(app, lane, reason)
  redis.call("ZADD", P .. "parked:" .. cluster, "LT", was_next and 0 or stamp(now + lane * LANE_SECONDS), app)
  redis.call("HSET", P .. "crowded", cluster, cap)
  redis.call("HSET", P .. "app:" .. app, "parked", cluster)
  return "parked"
end

-- A task that gave up its slot in mid-reconcile goes ahead of the parked apps, but not over the cap.
local function retake(app, token, cluster, cap)
  if not owns(app, token) then return "lost" end
  local slots = P .. "slots:" .. cluster
  redis.call("ZADD", slots, "NX", stamp(now + CHECK_SECONDS), app)
  return redis.call("ZRANK", slots, app) < tonumber(cap) and "admitted" or "parked"
end

local function sweep()
  for _, cluster in ipairs(redis.call("HKEYS", P .. "crowded")) do wake(cluster) end
end

local actions = {admit = admit, release = release, retake = retake, sweep = sweep}
local verdict, reason = actions[ARGV[1]](unpack(ARGV, 2))
return {verdict or "", reason or "", messages}
