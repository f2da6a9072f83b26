-- KEYS: an approval, a hash of `body` and, until it is answered, `open`.
-- ARGV: `open`, `keep` or `answer`; the time to live; the body, except for `keep`.
local approval, operation, ttl, body = next_key(), other_arguments()
open_usage()
if operation == 'open' then
  local refused = refusal(approval, #body + BYTES_A_KEY)
  if refused then
    return refused
  end
  redis.call('HSET', approval, 'open', 1)
elseif redis.call('HEXISTS', approval, 'open') == 0 then
  return 0
elseif operation == 'answer' then
  redis.call('HDEL', approval, 'open')
end
if body then
  redis.call('HSET', approval, 'body', body)
  count(approval, #body + BYTES_A_KEY, ttl)
end
renew(approval, ttl)
save_usage()
return 1
