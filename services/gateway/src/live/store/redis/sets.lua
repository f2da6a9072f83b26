-- KEYS: a sorted set. Clients are scored by their order of use, and a roster's members by when their lease ends.
-- ARGV: the operation's name, then its arguments.
local set = next_key()
local BYTES_A_CLIENT = 128
-- A session that could be opened can have this many clients, whatever the quota.
local FREE_CLIENTS = 4
local operations = {}

local function drop_lapsed()
  redis.call('ZREMRANGEBYSCORE', set, '-inf', now)
end

function operations.bind(client, ttl, most)
  open_usage()
  local clients = redis.call('ZCARD', set)
  if not redis.call('ZSCORE', set, client) and clients < tonumber(most) then
    local bytes = counted(set) + #client + BYTES_A_CLIENT
    local refused = clients >= FREE_CLIENTS and refusal(set, bytes)
    if refused then
      return refused
    end
    count(set, bytes, ttl)
  end
  local newest = redis.call('ZRANGE', set, -1, -1, 'WITHSCORES')[2]
  redis.call('ZADD', set, (newest or 0) + 1, client)
  redis.call('ZREMRANGEBYRANK', set, 0, -1 - most)
  renew(set, ttl)
  save_usage()
  return 1
end

function operations.touch(client, ttl, most)
  return redis.call('ZSCORE', set, client) and operations.bind(client, ttl, most) or 0
end

function operations.unbind(client)
  if redis.call('ZREM', set, client) == 0 then
    return 0
  end
  if redis.call('EXISTS', set) == 0 then
    uncount(set)
  else
    count(set, math.max(counted(set) - #client - BYTES_A_CLIENT, 0), redis.call('PTTL', set))
  end
  save_usage()
  return 1
end

function operations.join(member, lease, most)
  drop_lapsed()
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

local operation = operations[next_argument()]
return operation(other_arguments())
