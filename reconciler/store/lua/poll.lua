-- Claim the apps whose poll is due and give each its next time. Being atomic, it needs no leader among beats.
local limit, interval, jitter, ref_age = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
math.randomseed(tonumber(ARGV[5]))
-- Due apps wait this long for company, so that one task checks many. It comes out of their jitter.
local gathering = math.min(jitter / 10, 5)

-- After the interval was shortened, no app waits out the old one.
local late = redis.call("ZRANGEBYSCORE", P .. "due", "(" .. stamp(now + interval + jitter), "+inf", "LIMIT", 0, limit)
for _, app in ipairs(late) do
  redis.call("ZADD", P .. "due", stamp(now + math.random() * (interval + jitter - gathering)), app)
end

local apps = due("due", limit)
if #apps < BATCH_AT_REST and redis.call("ZCOUNT", P .. "due", "-inf", stamp(now - gathering)) == 0 then apps = {} end
for _, app in ipairs(apps) do
  if redis.call("EXISTS", P .. "requests:" .. app) == 1 and redis.call("HEXISTS", P .. "resting", app) == 1 then
    -- It waits for the check of a refresh. As later news, a poll would have each batch list every Application again.
    redis.call("ZADD", P .. "due", stamp(now + math.min(interval, 5)), app)
  else
    redis.call("ZADD", P .. "due", stamp(now + interval + math.random() * (jitter - gathering)), app)
    trigger(app, 2, "poll", ref_age, false)
  end
end
return messages
