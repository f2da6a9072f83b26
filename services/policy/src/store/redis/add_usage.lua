-- KEYS: the tenant's daily usage, and the request's receipt. ARGV: the receipt's time to live, then names and counts.
local daily_usage, receipt, ttl = next_key(), next_key(), next_argument()
write_even_if_full(daily_usage)
if redis.call('SET', receipt, '', 'NX', 'PX', ttl) then
  for i = arguments_read + 1, #ARGV, 2 do
    redis.call('HINCRBY', daily_usage, today .. ':' .. ARGV[i], ARGV[i + 1])
  end
end
