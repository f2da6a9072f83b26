-- KEYS: the tenant's index, the session's family, its attachment (or the session), the session, and the members of the
--       family that the caller knows of. ARGV: the session's instance.
-- Returns the instances that it closed, and the members that it was not given.
local index, family, attachment, instance = next_key(), next_key(), next_key(), next_argument()
local closed, missed, given = {}, {}, {}
write_even_if_full(usage)
for _, key in ipairs(other_keys()) do
  given[key] = true
  local own, lineage, entry, leading = unpack(redis.call('HMGET', key, 'instance', 'lineage', 'entry', 'attachment'))
  if own and string.find(' ' .. lineage .. ' ', ' ' .. instance .. ' ', 1, true) then
    redis.call('DEL', key)
    redis.call('ZREM', index, entry)
    redis.call('SREM', family, key)
    uncount(key)
    if leading == attachment then
      redis.call('DEL', attachment)
    end
    closed[#closed + 1] = own
  elseif not own then
    redis.call('SREM', family, key)
  end
end
save_usage()
for _, member in ipairs(redis.call('SMEMBERS', family)) do
  if not given[member] then
    missed[#missed + 1] = member
  end
end
return { closed, missed }
