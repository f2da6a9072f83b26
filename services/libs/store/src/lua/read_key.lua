-- KEYS: any key. ARGV: for a stream, where to start and how many entries to read.
-- Returns its type, when it expires (0: never), and its items, as `KeyPart` has them.
local key = KEYS[1]
local kind, items = redis.call('TYPE', key).ok, {}
if kind == 'string' then
  items = { redis.call('GET', key) }
elseif kind == 'hash' then
  items = redis.call('HGETALL', key)
elseif kind == 'list' then
  items = redis.call('LRANGE', key, 0, -1)
elseif kind == 'set' then
  items = redis.call('SMEMBERS', key)
elseif kind == 'zset' then
  items = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
elseif kind == 'stream' then
  for _, entry in ipairs(redis.call('XRANGE', key, ARGV[1], '+', 'COUNT', ARGV[2])) do
    items[#items + 1], items[#items + 2], items[#items + 3] = entry[1], entry[2][1], entry[2][2]
  end
end
local left, clock = redis.call('PTTL', key), redis.call('TIME')
return { kind, left < 0 and 0 or clock[1] * 1000 + math.floor(clock[2] / 1000) + left, items }
