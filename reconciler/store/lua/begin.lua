-- Take an app's lock, all that is pending for it, and what a watch says of its objects.
local app, token, seconds, direct_reason = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local sent_at, longest_silence = tonumber(ARGV[5]), tonumber(ARGV[6])
local key = P .. "app:" .. app
if direct_reason ~= "" then note(app, 0, direct_reason, 0, false) end

local queue = redis.call("HGET", key, "queue")
if queue then
  -- Only the app's current message shows how far its queue has got. Any other has come out of turn.
  local queued_at = redis.call("ZSCORE", P .. "waiting:" .. queue, app)
  if queued_at and tonumber(queued_at) == sent_at then redis.call("HSET", P .. "served", queue, queued_at) end
  unqueue(app)
end
if redis.call("EXISTS", P .. "lock:" .. app) == 1 then return {"busy"} end
local lane, reason, noted_at, asked_at, hard_at =
  unpack(redis.call("HMGET", key, "lane", "reason", "noted_at", "asked_at", "hard_at"))
if not lane then return {"idle"} end

redis.call("HDEL", key, "lane", "reason", "parked", "refused")
-- Until the reconcile ends, so that mend.lua can tell that it never did.
redis.call("HSET", key, "wake_reason", "its last worker stopped")
redis.call("ZREM", P .. "timers", app)
redis.call("ZREM", P .. "deferred", app)
redis.call("HDEL", P .. "resting", app)
hold(app, token, seconds)
local watched_on = redis.call("HGET", P .. "watch:" .. app, "cluster")
local unchanged = watched_on and confirmed(app, watched_on, longest_silence) or {}
if watched_on then redis.call("HINCRBY", P .. "watch:" .. app, "unrecorded", 1) end
return {
  "taken", stamp(now), lane, reason, noted_at, asked_at or "0", hard_at or "0",
  redis.call("GET", P .. "memo:" .. app) or "", redis.call("HVALS", P .. "requests:" .. app), watched_on or "", unchanged,
}
