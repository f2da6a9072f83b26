-- KEYS: a session's lease, a hash of `holder`, `url`, `until` (by Redis's clock) and `work:ID` for each piece of work.
-- ARGV: the operation's name, a holder's id, how long work outlasts the lease, then the operation's arguments.
local lease, asker, outlast = KEYS[1], ARGV[2], ARGV[3]
local holder, url, ends = unpack(redis.call('HMGET', lease, 'holder', 'url', 'until'))
ends = tonumber(ends) or 0
holder = ends > now and holder

local function work()
  local fields, found = redis.call('HGETALL', lease), {}
  for index = 1, #fields, 2 do
    if fields[index]:sub(1, 5) == 'work:' then
      found[#found + 1] = fields[index]:sub(6)
      found[#found + 1] = fields[index + 1]
    end
  end
  return found
end

local function hold_until(moment)
  ends = moment
  redis.call('HSET', lease, 'until', ends)
  redis.call('PEXPIRE', lease, ends - now + (redis.call('HLEN', lease) > 3 and outlast or 0))
  return 1
end

local operations = {}

function operations.read()
  return { holder, url or '', math.max(ends - now, 0), work() }
end

function operations.claim(term, askers_url)
  if not holder and #work() == 0 then
    holder, url = asker, askers_url
    redis.call('HSET', lease, 'holder', holder, 'url', url)
    hold_until(now + term)
  end
  return operations.read()
end

function operations.renew(term)
  return holder == asker and hold_until(now + term) or 0
end

function operations.shorten(most)
  if holder == asker then
    hold_until(math.min(ends, now + most))
  end
end

function operations.begin_work(id, text)
  if holder ~= asker then
    return 0
  end
  redis.call('HSET', lease, 'work:' .. id, text)
  return hold_until(ends)
end

-- A lease is small, and its turn could not be cancelled without it.
if ARGV[1] ~= 'read' then
  write_even_if_full(lease)
end
return operations[ARGV[1]](unpack(ARGV, 4))
