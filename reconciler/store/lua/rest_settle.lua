-- End a batch. An app stays at rest only if, at this very moment, nothing new is asked and a watch confirms every object.
local line, longest_silence, stayed = "checking." .. ARGV[1], tonumber(ARGV[3]), 0
for _, entry in ipairs(cjson.decode(ARGV[2])) do
  local app, key = entry.app, P .. "app:" .. entry.app
  local queued, noted_at, cluster = unpack(redis.call("HMGET", key, "queue", "noted_at", "watched"))
  if queued == line then
    if entry.summary and cluster and noted_at == entry.noted_at
      and redis.call("HGET", P .. "resting", app) == entry.rest
      and #confirmed(app, cluster, longest_silence) == 2 * entry.objects
    then
      unqueue(app)
      redis.call("HDEL", key, "lane", "reason", "asked_at")
      redis.call("HSET", P .. "summaries", app, entry.summary)
      deliver(app, entry.answers)
      stayed = stayed + 1
    else
      end_rest(app)
    end
  end
end
return {messages, stayed}
