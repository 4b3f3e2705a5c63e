-- Extend a lease. Returns when the app was last asked for, or nothing if the lease is lost.
if not owns(ARGV[1], ARGV[2]) then return false end
hold(ARGV[1], ARGV[2], tonumber(ARGV[3]))
return redis.call("HGET", P .. "app:" .. ARGV[1], "noted_at") or "0"
