-- KEYS: a session's head (a hash of epoch, last, bytes, sealed and conversation), its events (a list), its clients, and
-- for `end_work` its lease.
-- ARGV: the operation's name, then its arguments.
local head, events, clients, lease = unpack(other_keys())
local BYTES_AN_EVENT = 16
-- On a full Redis a ring grows no larger than this.
local LEAST_RING_BYTES = 16384
local epoch, last, sealed = unpack(redis.call('HMGET', head, 'epoch', 'last', 'sealed'))
last = tonumber(last) or 0

local function expire(ttl)
  renew(head, ttl)
  renew(events, ttl)
  save_usage()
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

-- Drops the oldest events, but for `least`, until both limits hold.
local function shrink(least, most, most_bytes, ttl)
  local length, bytes = redis.call('LLEN', events), tonumber(redis.call('HGET', head, 'bytes')) or 0
  while length > least and (length > most or bytes > most_bytes) do
    length, bytes = length - 1, bytes - #redis.call('LPOP', events)
  end
  if length == 0 then
    redis.call('HDEL', head, 'bytes')
    uncount(events)
  else
    redis.call('HSET', head, 'bytes', bytes)
    count(events, bytes + length * BYTES_AN_EVENT + 2 * BYTES_A_KEY, ttl)
    redis.call('ZADD', rings, bytes, events)
  end
end

-- The key of the ring that must give way, if the tenant's events take more than `room`.
local function crowding(room)
  return counted('events') > room and redis.call('ZRANGE', rings, -1, -1)[1] or false
end

local operations = {}

function operations.head(new_epoch, ttl)
  open_usage()
  start(new_epoch)
  if not sealed then
    expire(ttl)
  end
  return { epoch, first(), last, sealed, {} }
end

-- Returns the event's id, and what `crowding` does.
function operations.append(new_epoch, ttl, most, most_bytes, channel, topic, event)
  if sealed then
    return { false, false }
  end
  open_usage()
  start(new_epoch)
  redis.call('RPUSH', events, event)
  local before = redis.call('HINCRBY', head, 'bytes', #event) - #event
  shrink(1, tonumber(most), math.min(most_bytes, is_full and math.max(before, LEAST_RING_BYTES) or math.huge), ttl)
  local id = redis.call('HINCRBY', head, 'last', 1)
  expire(ttl)
  -- Readers also poll, so a user who may not publish loses only time.
  redis.pcall('PUBLISH', channel, topic)
  return { id, crowding(events_room) }
end

-- Gives up to half of this ring toward bringing the tenant's events under `room`, and a little more so that the next
-- event need not come here again. Returns what `crowding` does.
function operations.give_way(room)
  open_usage()
  room = tonumber(room)
  local excess, bytes = counted('events') - room, tonumber(redis.call('HGET', head, 'bytes')) or 0
  if excess > 0 then
    shrink(0, math.huge, math.max(bytes - excess - room / 32, bytes / 2), redis.call('PTTL', events))
  end
  save_usage()
  return crowding(room)
end

-- The rest of the arguments, if there are any, are those of `append`.
function operations.end_work(id, ...)
  local ended = redis.call('HDEL', lease, 'work:' .. id)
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

function operations.set_conversation(id)
  if epoch then
    write_even_if_full(head)
    redis.call('HSET', head, 'conversation', id)
  end
end

function operations.seal(reason, linger, channel, topic)
  redis.call('DEL', clients)
  uncount(clients)
  save_usage()
  if epoch and not sealed then
    redis.call('HSET', head, 'sealed', reason)
    expire(linger)
  end
  redis.pcall('PUBLISH', channel, topic)
end

local operation = operations[next_argument()]
return operation(other_arguments())
