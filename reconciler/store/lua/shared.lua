-- Put before every script. Times are Redis's own, so that no two machines' clocks need to agree.
local clock = redis.call("TIME")
local now = tonumber(clock[1]) + tonumber(clock[2]) / 1e6
local LANES = {[0] = "requests", "events", "polls"}

-- The messages that the caller must publish: {app, queue, reason, time}.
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

-- Apps at rest wait in a line of their own, with one message for each batch. store/resting.py describes it.
local BATCH_AT_REST = 100

local function wait_aside(app, line)
  unqueue(app)
  redis.call("HSET", P .. "app:" .. app, "queue", line)
  redis.call("ZADD", P .. "waiting:" .. line, stamp(now), app)
  redis.call("SADD", P .. "side-lines", line)
end

-- Queue an app that has something pending, unless it is queued already or its lock's holder will do so.
local function enqueue(app)
  local lane, reason, queued = unpack(redis.call("HMGET", P .. "app:" .. app, "lane", "reason", "queue"))
  if not lane or redis.call("EXISTS", P .. "lock:" .. app) == 1 then return end
  local pool = redis.call("HGET", P .. "pools", app)
  local queue = "reconciler." .. LANES[tonumber(lane)] .. (pool and "." .. pool or "")
  if queued == queue then return end
  if lane == "2" and redis.call("HEXISTS", P .. "resting", app) == 1 then
    local line = "resting." .. queue
    if queued == line then return end
    wait_aside(app, line)
    if redis.call("ZCARD", P .. "waiting:" .. line) % BATCH_AT_REST == 1 then
      messages[#messages + 1] = {"", queue, reason, stamp(now)}
    end
    return
  end
  unqueue(app)
  redis.call("HSET", P .. "app:" .. app, "queue", queue)
  redis.call("ZADD", P .. "waiting:" .. queue, stamp(now), app)
  redis.call("SADD", P .. "queues", queue)
  messages[#messages + 1] = {app, queue, reason, stamp(now)}
end

local function want_lookup(app, asked_at, ref_age)
  if now - ref_age > tonumber(asked_at or 0) then
    redis.call("HSET", P .. "app:" .. app, "asked_at", stamp(now - ref_age))
  end
end

-- Merge one trigger into what is pending. `ref_age` is how old a ref lookup may be; nil asks for none.
local function note(app, lane, reason, ref_age, hard)
  local key = P .. "app:" .. app
  local pending, asked_at = unpack(redis.call("HMGET", key, "lane", "asked_at"))
  if not pending or lane < tonumber(pending) then redis.call("HSET", key, "lane", lane, "reason", reason) end
  if ref_age then want_lookup(app, asked_at, ref_age) end
  redis.call("HSET", key, "noted_at", stamp(now))
  if hard then redis.call("HSET", key, "hard_at", stamp(now)) end
  -- Only "is there a new commit?" can be answered for an app at rest. Anything else is news.
  if hard or lane ~= 2 or not ref_age then redis.call("HDEL", P .. "resting", app) end
end

local function end_rest(app)
  redis.call("HDEL", P .. "resting", app)
  unqueue(app)
  enqueue(app)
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

local function deliver(app, answers)
  for _, answer in ipairs(answers) do
    redis.call("HDEL", P .. "requests:" .. app, answer.id)
    if answer.reply_to ~= "" then
      redis.call("RPUSH", P .. "inbox:" .. answer.reply_to, answer.body)
      redis.call("EXPIRE", P .. "inbox:" .. answer.reply_to, 3600)
    end
  end
end

local function due(key, limit)
  return redis.call("ZRANGEBYSCORE", P .. key, "-inf", stamp(now), "LIMIT", 0, limit)
end

-- The live index. store/watches.py describes its keys.

local function versions(text)
  local seen, live = string.match(text, "^(%S+) (%S*)$")
  return {seen = seen, live = live}
end

local function followed(app)
  local fields, objects = redis.call("HGETALL", P .. "watch:" .. app), {}
  for i = 1, #fields, 2 do
    if string.find(fields[i], "/", 1, true) then objects[fields[i]] = versions(fields[i + 1]) end
  end
  return objects
end

local function is_same(seen, live)
  return seen == live or (seen == "-" and string.sub(live, 1, 1) == "-")
end

-- Whether the watch knows of something later than the reconcile did. Versions can be too long for Lua's numbers.
local function is_unseen(seen, live)
  if live == "" or is_same(seen, live) then return false end
  local digits = string.match(live, "^%-?(%d+)$")
  if not digits or not string.match(seen, "^%d+$") then return true end
  return #digits > #seen or (#digits == #seen and digits > seen)
end

local function change_to(id, live)
  local kind, name = string.match(id, "/(.-):/?(.*)$")
  return kind .. " " .. name .. (string.sub(live, 1, 1) == "-" and " was deleted" or " changed")
end

-- A test of whether an object's kind is under a confirmed watch, in all namespaces or in its own.
local function trusted_on(cluster)
  local text, at = unpack(redis.call("HMGET", P .. "watch-lease:" .. cluster, "trust", "at"))
  local seconds_left, age = text and cjson.decode(text) or {}, now - tonumber(at or 0)
  return function(id)
    local kind, namespace = string.match(id, "^(.-:)([^/]*)")
    return (seconds_left[kind] or seconds_left[kind .. namespace] or 0) > age
  end
end

-- The objects that a healthy watch shows to be as the app's last reconcile saw them: id, version, id, version...
local function confirmed(app, cluster, longest_silence)
  local followed_on, unrecorded = unpack(redis.call("HMGET", P .. "watch:" .. app, "cluster", "unrecorded"))
  local heard_at = tonumber(redis.call("HGET", P .. "watch-lease:" .. cluster, "at") or 0)
  -- A reconcile that ended without recording may have made writes that the watch has yet to show.
  if followed_on ~= cluster or tonumber(unrecorded) > 0 or now - heard_at > longest_silence then return {} end

  local trusted, found = trusted_on(cluster), {}
  for id, object in pairs(followed(app)) do
    if object.live ~= "" and is_same(object.seen, object.live) and trusted(id) then
      found[#found + 1] = id
      found[#found + 1] = object.seen
    end
  end
  return found
end

local function tell_watcher(cluster, app)
  local lease = P .. "watch-lease:" .. cluster
  if redis.call("EXISTS", lease) == 1 then
    redis.call("ZADD", P .. "watch-news:" .. cluster, redis.call("HINCRBY", lease, "news", 1), app)
  end
end

local function unfollow(app)
  redis.call("HDEL", P .. "app:" .. app, "watched")
  local cluster = redis.call("HGET", P .. "watch:" .. app, "cluster")
  if not cluster then return end
  redis.call("DEL", P .. "watch:" .. app)
  redis.call("SREM", P .. "watch-apps:" .. cluster, app)
  tell_watcher(cluster, app)
end

local function hold_cluster(cluster, seconds)
  redis.call("PEXPIRE", P .. "watch-lease:" .. cluster, math.ceil(seconds * 1000))
  redis.call("ZADD", P .. "watch-deadlines", stamp(now + seconds * 4 / 3), cluster)
end

-- Of the changes reported during a reconcile, only those that it has not seen call for another.
local function settle_changes(app)
  for _, id in ipairs(redis.call("SMEMBERS", P .. "watch-pending:" .. app)) do
    local text = redis.call("HGET", P .. "watch:" .. app, id)
    local object = text and versions(text)
    if object and is_unseen(object.seen, object.live) then
      note(app, 1, change_to(id, object.live), nil, false)
      break
    end
  end
  redis.call("DEL", P .. "watch-pending:" .. app)
end
