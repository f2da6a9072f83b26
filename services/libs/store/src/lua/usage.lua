-- Counts the bytes of a tenant's keys, other than its logs.
--
-- KEYS: a hash with the size of each key, of each kind of key and of `all`; the keys by when they expire; and the rings
--       of events by size.
-- ARGV: the tenant's room for state and for events, and its quota in MiB.
local usage, expiries, rings = next_key(), next_key(), next_key()
local state_room, events_room, quota_mib = tonumber(next_argument()), tonumber(next_argument()), next_argument()
local is_full
-- What a key takes beside its value, with its entries here.
local BYTES_A_KEY = 640

local function counted(name)
  return tonumber(redis.call('HGET', usage, name)) or 0
end

local function resize(key, bytes)
  local growth = bytes - counted(key)
  if growth ~= 0 then
    redis.call('HINCRBY', usage, 'all', growth)
    redis.call('HINCRBY', usage, string.match(key, '}:([%a-]+)'), growth)
    redis.call('HSET', usage, key, bytes)
  end
end

-- Call this after any change, so that the count lives exactly as long as the last key that it counts.
local function save_usage()
  local last = redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2]
  for _, key in ipairs({ usage, expiries, rings }) do
    if last == 'inf' then
      redis.call('PERSIST', key)
    else
      redis.call('PEXPIREAT', key, last or 0)
    end
  end
end

-- `ttl` is as PTTL gives it: -1 for a key that never expires.
local function count(key, bytes, ttl)
  resize(key, bytes)
  redis.call('ZADD', expiries, tonumber(ttl) == -1 and '+inf' or now + ttl, key)
end

local function uncount(key)
  if redis.call('ZREM', expiries, key) == 1 then
    resize(key, 0)
    redis.call('HDEL', usage, key)
  end
  redis.call('ZREM', rings, key)
end

-- Returns whether the key exists.
local function renew(key, ttl)
  local exists = redis.call('PEXPIRE', key, ttl) == 1
  if exists then
    redis.call('ZADD', expiries, 'XX', now + ttl, key)
  end
  return exists
end

-- Expiry tells nobody, so writes look for it. Returns whether any key had expired.
local function sweep(most)
  local expired = redis.call('ZRANGE', expiries, '-inf', '(' .. now, 'BYSCORE', 'LIMIT', 0, most)
  for _, key in ipairs(expired) do
    uncount(key)
  end
  return #expired > 0
end

-- Call this before any write. After it the script may write to a full Redis, so it must ask `refusal` before it adds.
local function open_usage()
  is_full = type(redis.pcall('ZADD', expiries, 'XX', 0, '')) == 'table'
  write_even_if_full(usage)
  sweep(8)
end

local function over_quota()
  return redis.error_reply('QUOTA ' .. quota_mib)
end

-- The error to return if `key` may not have this size.
local function refusal(key, bytes)
  if is_full then
    return redis.error_reply('OOM command not allowed, as Redis is full')
  end
  for _ = 1, 20 do
    if counted('all') - counted('events') - counted(key) + bytes <= state_room then
      return nil
    elseif not sweep(100) then
      break
    end
  end
  save_usage()
  return over_quota()
end

