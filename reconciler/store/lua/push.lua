-- Remember when a repository was last pushed to, and return its followers.
local repository, kept = ARGV[1], tonumber(ARGV[2])
redis.call("ZADD", P .. "pushes", stamp(now), repository)
redis.call("ZREMRANGEBYRANK", P .. "pushes", 0, -kept - 1)
return redis.call("HGETALL", P .. "followers:" .. repository)
