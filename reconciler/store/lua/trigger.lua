-- Ask for reconciles. Each entry may bring a request, which then waits in Redis until it is answered.
for _, entry in ipairs(cjson.decode(ARGV[1])) do
  if entry.request then redis.call("HSETNX", P .. "requests:" .. entry.app, entry.id, entry.request) end
  trigger(entry.app, entry.lane, entry.reason, entry.ref_age, entry.hard)
end
return messages
