-- Claim the apps whose poll is due and give each its next time. Being atomic, it needs no leader among beats.
local limit, interval, jitter, ref_age = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
math.randomseed(tonumber(ARGV[5]))

-- After the interval was shortened, no app waits out the old one.
local late = redis.call("ZRANGEBYSCORE", P .. "due", "(" .. stamp(now + interval + jitter), "+inf", "LIMIT", 0, limit)
for _, app in ipairs(late) do
  redis.call("ZADD", P .. "due", stamp(now + math.random() * (interval + jitter)), app)
end

for _, app in ipairs(due("due", limit)) do
  redis.call("ZADD", P .. "due", stamp(now + interval + math.random() * jitter), app)
  trigger(app, 2, "poll", ref_age, false)
end
return messages
