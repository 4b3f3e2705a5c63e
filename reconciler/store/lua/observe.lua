-- Act on Applications as a beat saw them. Whichever beat reports an edit first enqueues it; the others find it seen.
for _, entry in ipairs(cjson.decode(ARGV[1])) do
  local app = entry.app
  local version, mark = string.match(redis.call("HGET", P .. "seen", app) or "", "^(%d+) (.*)$")
  -- A watch can lag behind another beat's. A fresh list cannot, and it also follows a restore to older versions.
  if entry.listed or not version or tonumber(entry.version) > tonumber(version) then
    redis.call("HSET", P .. "seen", app, entry.version .. " " .. entry.mark)
    redis.call("ZADD", P .. "due", "NX", stamp(now + entry.first_poll), app)
    if entry.summary then redis.call("HSETNX", P .. "summaries", app, entry.summary) end
    if mark ~= entry.mark then
      trigger(app, entry.lane, mark and entry.reason or entry.first_reason, entry.ref_age, entry.hard)
    end
  end
end
return messages
