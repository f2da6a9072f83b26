-- KEYS: a main log. ARGV: its room. Returns how many bytes it is known to hold afterwards.
local log = next_log(next_argument())
if redis.call('EXISTS', log.stream) == 0 then
  return 0
end
-- One call of the inexact kind, as in `trim`, drops too few to free a full Redis.
if redis.call('XLEN', log.stream) > log_length + 1000 then
  redis.call('XTRIM', log.stream, 'MAXLEN', log_length)
  redis.call('HSET', log.size, 'dropped', 1)
end
return trim(log, true, redis.call('PTTL', log.size) < 0)
