-- KEYS: a sorted set. Clients are scored by their order of use, and a roster's members by when their lease ends.
-- ARGV: the operation's name, then its arguments.
local set = KEYS[1]
local operations = {}

local function drop_lapsed()
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
  return now
end

function operations.bind(client, ttl, most)
  local newest = redis.call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
  redis.call('ZADD', set, (newest or 0) + 1, client)
  redis.call('ZREMRANGEBYRANK', set, 0, -1 - most)
  redis.call('PEXPIRE', set, ttl)
  return 1
end

function operations.touch(client, ttl, most)
  return redis.call('ZSCORE', set, client) and operations.bind(client, ttl, most) or 0
end

function operations.join(member, lease, most)
  local now = drop_lapsed()
  if not redis.call('ZSCORE', set, member) and redis.call('ZCARD', set) >= tonumber(most) then
    return 0
  end
  redis.call('ZADD', set, now + lease, member)
  redis.call('PEXPIRE', set, lease)
  return 1
end

function operations.members()
  drop_lapsed()
  return redis.call('ZRANGE', set, 0, -1)
end

return operations[ARGV[1]](unpack(ARGV, 2))
