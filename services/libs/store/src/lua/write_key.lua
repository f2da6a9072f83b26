-- KEYS: any key. ARGV: its type, whether this is its first part, when it expires (0: never), and its items.
local key, kind, is_first, expires_at = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
if is_first == '1' then
  redis.call('DEL', key)
end
if kind == 'zset' then
  for i = 4, #ARGV, 2 do
    redis.call('ZADD', key, ARGV[i + 1], ARGV[i])
  end
elseif kind == 'stream' then
  for i = 4, #ARGV, 3 do
    redis.call('XADD', key, ARGV[i], ARGV[i + 1], ARGV[i + 2])
  end
else
  local commands = { string = 'SET', hash = 'HSET', list = 'RPUSH', set = 'SADD' }
  redis.call(commands[kind], key, unpack(ARGV, 4))
end
if expires_at ~= '0' then
  redis.call('PEXPIREAT', key, expires_at)
end
