-- Have apps look for a commit at the next lull. Whatever reconciles one of them sooner looks for it too.
local ref_age, head_start = tonumber(ARGV[2]), tonumber(ARGV[3])
for _, app in ipairs(cjson.decode(ARGV[1])) do
  want_lookup(app, redis.call("HGET", P .. "app:" .. app, "asked_at"), ref_age)
  redis.call("HDEL", P .. "resting", app)
  redis.call("ZADD", P .. "deferred", "LT", stamp(now - head_start), app)
end
return messages
