-- Take over the queues of pools that have had no worker for a while, so that somebody tells their apps.
-- Returns the pools that have just been given up on, or have just got a worker back.
local own, grace = ARGV[1], tonumber(ARGV[2])
local TOP_UP_TO = 200

local function queue(lane, pool)
  return "reconciler." .. LANES[lane] .. (pool == "" and "" or "." .. pool)
end

local pools, alive, changed = {[""] = true}, {[own] = true}, {}
for i = 3, #ARGV do pools[ARGV[i]] = true end
for _, name in ipairs(redis.call("SMEMBERS", P .. "queues")) do
  pools[string.match(name, "^reconciler%.%a+%.(.+)$") or ""] = true
end
for _, worker in ipairs(redis.call("ZRANGEBYSCORE", P .. "workers", math.floor(now), "+inf")) do
  alive[string.match(worker, "^[^|]*")] = true
end

for pool in pairs(pools) do
  local state = redis.call("HGET", P .. "empty-pools", pool)
  if alive[pool] then
    if state then redis.call("HDEL", P .. "empty-pools", pool) end
    if state == "reported" then changed[#changed + 1] = pool end
  elseif not state then
    redis.call("HSET", P .. "empty-pools", pool, stamp(now))
  elseif state == "reported" then
    for lane = 0, 2 do
      for _ = redis.call("LLEN", queue(lane, own)) + 1, TOP_UP_TO do
        if not redis.call("RPOPLPUSH", queue(lane, pool), queue(lane, own)) then break end
      end
    end
  elseif now - tonumber(state) >= grace then
    redis.call("HSET", P .. "empty-pools", pool, "reported")
    changed[#changed + 1] = pool
  end
end
return changed
