-- KEYS: the tenant's index, the session. ARGV: the session's instance.
-- Returns the instances of the session and its descendants.
local index, session, instance = KEYS[1], KEYS[2], ARGV[1]
if redis.call('HGET', session, 'instance') ~= instance then
  return {}
end

local family = redis.call('HGET', session, 'family')
local closed = {}
for _, key in ipairs({ session, unpack(redis.call('SMEMBERS', family)) }) do
  local own, lineage, entry, attachment = unpack(redis.call('HMGET', key, 'instance', 'lineage', 'entry', 'attachment'))
  if own and string.find(' ' .. lineage .. ' ', ' ' .. instance .. ' ', 1, true) then
    redis.call('DEL', key)
    redis.call('ZREM', index, entry)
    redis.call('SREM', family, key)
    if attachment ~= '' then
      redis.call('DEL', attachment)
    end
    closed[#closed + 1] = own
  elseif not own then
    redis.call('SREM', family, key)
  end
end
return closed
