-- KEYS: a tenant or a session, and the log. ARGV: the expected stamp (empty: not stored), the new stamp, the new body,
-- then what `append` reads.
if (redis.call('HGET', KEYS[1], 'stamp') or '') ~= ARGV[1] then
  return 0
end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'body', ARGV[3])
append(4)
return 1
