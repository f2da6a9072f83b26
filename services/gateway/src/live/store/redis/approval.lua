-- KEYS: an approval, a hash of `body` and, until it is answered, `open`.
-- ARGV: `open`, `keep` or `answer`; the time to live; the body, except for `keep`.
local approval, operation, ttl, body = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
if operation == 'open' then
  redis.call('HSET', approval, 'open', 1, 'body', body)
elseif redis.call('HEXISTS', approval, 'open') == 0 then
  return 0
elseif operation == 'answer' then
  redis.call('HDEL', approval, 'open')
  redis.call('HSET', approval, 'body', body)
end
return redis.call('PEXPIRE', approval, ttl)
