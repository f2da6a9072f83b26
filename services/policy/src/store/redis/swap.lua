-- KEYS: a tenant or a session, then its logs.
-- ARGV: the expected stamp (empty: not stored), the new stamp, the new body, by how much that may grow whatever the
--       quota, the bytes to count beside it, the logs' rooms, and the records.
local key, expected, stamp, body = next_key(), next_argument(), next_argument(), next_argument()
local free_growth, bytes = tonumber(next_argument()), #body + next_argument()
local log, copy = next_log(next_argument()), next_copy()
if (redis.call('HGET', key, 'stamp') or '') ~= expected then
  return 0
end
open_usage()
local refused = #body - redis.call('HSTRLEN', key, 'body') > free_growth and refusal(key, bytes)
if refused then
  return refused
end
redis.call('HSET', key, 'stamp', stamp, 'body', body)
count(key, bytes, redis.call('PTTL', key))
save_usage()
append(log, copy)
return 1
