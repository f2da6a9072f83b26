-- Shared by the scripts that write to a log. Its key has the tenant's hash tag.

local function add_records(log, first, last)
  for i = first, last do
    redis.call('XADD', log, '*', 'r', ARGV[i])
  end
end

-- By length and by age.
local function trim(log, least, ttl, length)
  redis.call('XTRIM', log, 'MAXLEN', '~', length)
  if redis.call('PTTL', log) < tonumber(least) then
    redis.call('XTRIM', log, 'MINID', math.max(0, redis.call('TIME')[1] * 1000 - least))
    redis.call('PEXPIRE', log, ttl)
  end
end

-- From ARGV[first] on: the log's key, its least and renewed time to live, its length, then the records.
local function append(first)
  if first + 4 <= #ARGV then
    add_records(ARGV[first], first + 4, #ARGV)
    trim(unpack(ARGV, first, first + 3))
  end
end

