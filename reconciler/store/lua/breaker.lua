-- Open, close and probe the clusters' breakers. Only open ones are stored.
local function save(cluster, breaker)
  redis.call("HSET", P .. "breakers", cluster, cjson.encode(breaker))
end

-- Returns the reason to show, and whether every app of the cluster should now be told.
local function open(cluster, text, pause, is_probe)
  local new, old = cjson.decode(text), cjson.decode(redis.call("HGET", P .. "breakers", cluster) or "{}")
  if old.version == new.version and is_probe == "" then return {old.reason, 0} end
  new.since, new.probe_at, new.told = old.since or now, now + tonumber(pause), old.told or is_probe ~= ""
  save(cluster, new)
  return {new.reason, (new.told and not old.told) and 1 or 0}
end

local function close(cluster)
  redis.call("HDEL", P .. "breakers", cluster)
  redis.call("DEL", P .. "stalled:" .. cluster)
  for _, app in ipairs(redis.call("SMEMBERS", P .. "refused:" .. cluster)) do
    trigger(app, 2, "its cluster is back", nil, false)
  end
  redis.call("DEL", P .. "refused:" .. cluster)
  return messages
end

-- A task may read a new Secret, and fail with it, before the news of it comes.
local function close_outdated(cluster, version)
  if cjson.decode(redis.call("HGET", P .. "breakers", cluster) or "{}").version == version then return messages end
  return close(cluster)
end

-- Every open breaker as {cluster, version, reason, 1 if the caller must now probe it}.
local function claim(pool, seconds)
  local found, all = {}, redis.call("HGETALL", P .. "breakers")
  for i = 1, #all, 2 do
    local breaker = cjson.decode(all[i + 1])
    local is_due = breaker.pool == pool and breaker.probe_at <= now
    if is_due then
      breaker.probe_at = now + tonumber(seconds)
      save(all[i], breaker)
    end
    found[#found + 1] = {all[i], breaker.version, breaker.reason, is_due and 1 or 0}
  end
  return found
end

return ({open = open, close = close, close_outdated = close_outdated, claim = claim})[ARGV[1]](unpack(ARGV, 2))
