-- Put before every script. Times are Redis's own, so that no two machines' clocks need to agree.
local clock = redis.call("TIME")
local now = tonumber(clock[1]) + tonumber(clock[2]) / 1e6
local LANES = {[0] = "requests", "events", "polls"}

-- The messages that the caller must publish: {app, queue, reason}.
local messages = {}

local function stamp(seconds)
  return string.format("%.6f", seconds)
end

local function unqueue(app)
  local queue = redis.call("HGET", P .. "app:" .. app, "queue")
  if queue then
    redis.call("ZREM", P .. "waiting:" .. queue, app)
    redis.call("HDEL", P .. "app:" .. app, "queue")
  end
end

-- Queue an app that has something pending, unless it is queued already or its lock's holder will do so.
local function enqueue(app)
  local lane, reason, queued = unpack(redis.call("HMGET", P .. "app:" .. app, "lane", "reason", "queue"))
  if not lane or redis.call("EXISTS", P .. "lock:" .. app) == 1 then return end
  local pool = redis.call("HGET", P .. "pools", app)
  local queue = "reconciler." .. LANES[tonumber(lane)] .. (pool and "." .. pool or "")
  if queued == queue then return end
  unqueue(app)
  redis.call("HSET", P .. "app:" .. app, "queue", queue)
  redis.call("ZADD", P .. "waiting:" .. queue, stamp(now), app)
  redis.call("SADD", P .. "queues", queue)
  messages[#messages + 1] = {app, queue, reason}
end

-- Merge one trigger into what is pending. `ref_age` is how old a ref lookup may be; nil asks for none.
local function note(app, lane, reason, ref_age, hard)
  local key = P .. "app:" .. app
  local pending, asked_at = unpack(redis.call("HMGET", key, "lane", "asked_at"))
  if not pending or lane < tonumber(pending) then redis.call("HSET", key, "lane", lane, "reason", reason) end
  if ref_age and now - ref_age > tonumber(asked_at or 0) then
    redis.call("HSET", key, "asked_at", stamp(now - ref_age))
  end
  redis.call("HSET", key, "noted_at", stamp(now))
  if hard then redis.call("HSET", key, "hard_at", stamp(now)) end
end

local function trigger(app, lane, reason, ref_age, hard)
  note(app, lane, reason, ref_age, hard)
  enqueue(app)
end

local function hold(app, token, seconds)
  redis.call("SET", P .. "lock:" .. app, token, "PX", math.ceil(seconds * 1000))
  redis.call("ZADD", P .. "leases", stamp(now + seconds), app)
end

local function owns(app, token)
  return redis.call("GET", P .. "lock:" .. app) == token
end

local function due(key, limit)
  return redis.call("ZRANGEBYSCORE", P .. key, "-inf", stamp(now), "LIMIT", 0, limit)
end
