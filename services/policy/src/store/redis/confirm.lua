-- KEYS: the log, the tenant, then the session and its ancestors.
-- ARGV: valid until (0: for ever), the session's least and renewed time to live (0: no renewal), the log's least and
--       renewed time to live, the log's length, one stamp a key after the log, then the records.
-- Returns the time, and unless all holds, for each key after the log: 1 (same), 0 (gone), or {stamp, body}.
local valid_until, session_least, session_ttl = ARGV[1], ARGV[2], ARGV[3]
local log_least, log_ttl, log_length = ARGV[4], ARGV[5], ARGV[6]
local log, stamps = KEYS[1], 5

-- Each command is a tenth of what a check costs Redis, and most checks can do without this one.
local time
local function now()
  time = time or redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local holds = valid_until == '0' or now() < tonumber(valid_until)
local alive = true
local changes = {}
for i = 2, #KEYS do
  local stamp = redis.call('HGET', KEYS[i], 'stamp')
  -- A tenant that stored nothing has no key, and the empty stamp.
  if (stamp or (i == 2 and '')) == ARGV[stamps + i] then
    changes[i - 1] = 1
  else
    holds = false
    alive = alive and (stamp or i == 2)
    changes[i - 1] = stamp and { stamp, redis.call('HGET', KEYS[i], 'body') } or 0
  end
end

if alive and session_least ~= '0' and #KEYS > 2 and redis.call('PTTL', KEYS[3]) < tonumber(session_least) then
  for i = 3, #KEYS do
    renew(KEYS[i], session_ttl)
  end
end
local first_record = stamps + #KEYS + 1
if not holds or first_record > #ARGV then
  -- A demoted master may be stale, and refuses writes alone. This one changes nothing: a tenant never expires.
  redis.call('PERSIST', KEYS[2])
  return { now(), holds and {} or changes }
end

local first_id
for i = first_record, #ARGV do
  local id = redis.call('XADD', log, 'MAXLEN', '~', log_length, '*', 'r', ARGV[i])
  first_id = first_id or id
end
-- The first record of each millisecond looks after the log's age.
local millis, sequence = string.match(first_id, '(%d+)-(%d+)')
if sequence == '0' and redis.call('PTTL', log) < tonumber(log_least) then
  redis.call('XTRIM', log, 'MINID', math.max(0, now() - log_least))
  redis.call('PEXPIRE', log, log_ttl)
end
return { millis, {} }
