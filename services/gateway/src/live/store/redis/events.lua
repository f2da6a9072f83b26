-- KEYS: a session's head (a hash of epoch, last, bytes and sealed), its events (a list), its clients, and for
-- `end_work` its lease.
-- ARGV: the operation's name, then its arguments.
local head, events, clients = KEYS[1], KEYS[2], KEYS[3]
local epoch, last, sealed = unpack(redis.call('HMGET', head, 'epoch', 'last', 'sealed'))
last = tonumber(last) or 0

local function expire(ttl)
  redis.call('PEXPIRE', head, ttl)
  redis.call('PEXPIRE', events, ttl)
end

local function start(new_epoch)
  if not epoch then
    epoch = new_epoch
    redis.call('DEL', events)
    redis.call('HSET', head, 'epoch', epoch)
  end
end

local function first()
  return last - redis.call('LLEN', events) + 1
end

local operations = {}

function operations.head(new_epoch, ttl)
  start(new_epoch)
  if not sealed then
    expire(ttl)
  end
  return { epoch, first(), last, sealed, {} }
end

function operations.append(new_epoch, ttl, most, most_bytes, channel, topic, event)
  if sealed then
    return false
  end
  start(new_epoch)
  local length = redis.call('RPUSH', events, event)
  local bytes = redis.call('HINCRBY', head, 'bytes', #event)
  while length > 1 and (length > tonumber(most) or bytes > tonumber(most_bytes)) do
    bytes = redis.call('HINCRBY', head, 'bytes', 0 - #redis.call('LPOP', events))
    length = length - 1
  end
  local id = redis.call('HINCRBY', head, 'last', 1)
  expire(ttl)
  -- Readers also poll, so a user who may not publish loses only time.
  redis.pcall('PUBLISH', channel, topic)
  return id
end

-- The rest of the arguments, if there are any, are those of `append`.
function operations.end_work(id, ...)
  local ended = redis.call('HDEL', KEYS[4], 'work:' .. id)
  if ended == 1 and select('#', ...) > 0 then
    operations.append(...)
  end
  return ended
end

function operations.read(after, most, most_bytes)
  if not epoch then
    return false
  end
  local oldest, page, bytes = first(), {}, 0
  local id = math.max(tonumber(after) + 1, oldest)
  while id <= last and #page < tonumber(most) and bytes < tonumber(most_bytes) do
    -- Counted from the tail, where most readers are.
    page[#page + 1] = redis.call('LINDEX', events, id - last - 1)
    bytes = bytes + #page[#page]
    id = id + 1
  end
  return { epoch, oldest, last, sealed, page }
end

function operations.seal(reason, linger, channel, topic)
  redis.call('DEL', clients)
  if epoch and not sealed then
    redis.call('HSET', head, 'sealed', reason)
    expire(linger)
  end
  redis.pcall('PUBLISH', channel, topic)
end

return operations[ARGV[1]](unpack(ARGV, 2))
