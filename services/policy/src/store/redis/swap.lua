-- KEYS: a tenant or a session. ARGV: the expected stamp (empty: not stored), the new stamp, the new body.
if (redis.call('HGET', KEYS[1], 'stamp') or '') ~= ARGV[1] then
  return 0
end
redis.call('HSET', KEYS[1], 'stamp', ARGV[2], 'body', ARGV[3])
return 1
