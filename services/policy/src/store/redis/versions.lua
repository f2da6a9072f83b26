-- KEYS: a hash of `tenant:NAME` with each tenant's newest version, `serial`, which every change replaces, and
--       `emptied`, the time at which a replica last found the hash gone.
-- ARGV: a new serial, whether the caller has seen the hash before, then fields and versions to raise.
-- Returns the milliseconds since `emptied`, and the whole hash.
local versions, serial, has_seen = next_key(), next_argument(), next_argument()
write_even_if_full(versions)
local has_changed = redis.call('EXISTS', versions) == 0
if has_changed and has_seen == '1' then
  redis.call('HSET', versions, 'emptied', now)
end
for i = arguments_read + 1, #ARGV, 2 do
  if tonumber(ARGV[i + 1]) > (tonumber(redis.call('HGET', versions, ARGV[i])) or 0) then
    redis.call('HSET', versions, ARGV[i], ARGV[i + 1])
    has_changed = true
  end
end
if has_changed then
  redis.call('HSET', versions, 'serial', serial)
end
return { math.abs(now - (tonumber(redis.call('HGET', versions, 'emptied')) or 0)), redis.call('HGETALL', versions) }
