-- The objects that a healthy watch shows to be as the app's last reconcile saw them: id, version, id, version...
local app, cluster, longest_silence = ARGV[1], ARGV[2], tonumber(ARGV[3])
local followed_on, unrecorded = unpack(redis.call("HMGET", P .. "watch:" .. app, "cluster", "unrecorded"))
local heard_at = tonumber(redis.call("HGET", P .. "watch-lease:" .. cluster, "at") or 0)
-- A reconcile that ended without recording may have made writes that the watch has yet to show.
if followed_on ~= cluster or tonumber(unrecorded) > 1 or now - heard_at > longest_silence then return {} end

local trusted, found = trusted_on(cluster), {}
for id, object in pairs(followed(app)) do
  if object.live ~= "" and is_same(object.seen, object.live) and trusted(id) then
    found[#found + 1] = id
    found[#found + 1] = object.seen
  end
end
return found
