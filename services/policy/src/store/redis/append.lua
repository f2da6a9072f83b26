-- Shared by the scripts that record a change as they make it.
-- From ARGV[first] on: the log's key, which has the tenant's hash tag, its least and renewed time to live, its length,
-- then the records.

local function append(first)
  local log, least, ttl, length = unpack(ARGV, first, first + 3)
  for i = first + 4, #ARGV do
    redis.call('XADD', log, 'MAXLEN', '~', length, '*', 'r', ARGV[i])
  end
  if first + 4 <= #ARGV and redis.call('PTTL', log) < tonumber(least) then
    redis.call('XTRIM', log, 'MINID', math.max(0, redis.call('TIME')[1] * 1000 - least))
    redis.call('PEXPIRE', log, ttl)
  end
end

