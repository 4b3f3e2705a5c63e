-- Record what a reconcile learned, answer its requests and release its slot and lock. Only the lock's owner may.
local app, token, done, summary, memo = ARGV[1], ARGV[2], cjson.decode(ARGV[3]), ARGV[4], ARGV[5]
if not owns(app, token) then return messages end

if summary ~= "" then redis.call("HSET", P .. "summaries", app, summary) end
if memo ~= "" then redis.call("SET", P .. "memo:" .. app, memo) end
deliver(app, done.answers)
for id, request in pairs(done.kept) do redis.call("HSET", P .. "requests:" .. app, id, request) end

redis.call("DEL", P .. "lock:" .. app)
redis.call("ZREM", P .. "leases", app)
local slot = redis.call("HGET", P .. "app:" .. app, "slot")
redis.call("HDEL", P .. "app:" .. app, "wake_reason", "slot")
if slot then release(app, slot) end
-- Those that still wait will add themselves again.
for _, waiter in ipairs(done.changed and redis.call("SPOP", P .. "dependents:" .. app, 100000) or {}) do
  trigger(waiter, 1, app .. " has changed", nil, false)
end
if done.gone then unfollow(app) end
settle_changes(app)
if done.gone then
  redis.call("DEL", P .. "memo:" .. app)
  redis.call("HDEL", P .. "summaries", app)
  -- A pending trigger may be for a new app of the same name.
  if redis.call("HEXISTS", P .. "app:" .. app, "lane") == 0 then
    redis.call("DEL", P .. "app:" .. app)
    redis.call("HDEL", P .. "pools", app)
  end
end
if done.wake_in == 0 then
  note(app, done.lane, done.wake_reason, nil, false)
elseif done.wake_in then
  redis.call("ZADD", P .. "timers", stamp(now + done.wake_in), app)
  redis.call("HSET", P .. "app:" .. app, "wake_reason", done.wake_reason)
end
if done.rest and redis.call("HEXISTS", P .. "app:" .. app, "lane") == 0 then
  redis.call("HSET", P .. "resting", app, done.rest)
end
enqueue(app)
return messages
