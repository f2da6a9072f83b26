-- KEYS: the registry. ARGV: the field of its revision, the expected and the new revision, a field and its value to
-- set, and a field to remove.
local registry = next_key()
local revision, expected, new, field, value, removed = other_arguments()
if (redis.call('HGET', registry, revision) or '') ~= expected then
  return 0
end
write_even_if_full(registry)
redis.call('HDEL', registry, removed)
redis.call('HSET', registry, revision, new, field, value)
return 1
