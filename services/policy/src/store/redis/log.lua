-- Shared by the scripts that write to a log.
--
-- ARGV: a log's least and renewed time to live, and the main log's length (0: trim nothing).
-- A log has two keys: its stream, and a hash of
--   written    the bytes of all the records so far
--   1, 2, …    the position of the record that took `written` past so many steps
--   forgotten  the last of those steps that has been dropped
--   dropped    set once any record has been dropped
--   copied_since  in a main log that is older than its hash: when the hash began
local log_least, log_ttl, log_length = tonumber(next_argument()), next_argument(), next_argument()
local STEP, BYTES_A_RECORD = 65536, 16

-- `room` is in bytes. A copy has no limit on its length.
local function next_log(room, is_copy)
  return { stream = next_key(), size = next_key(), room = tonumber(room), is_copy = is_copy, bytes = 0 }
end

-- Nil if the records are not copied.
local function next_copy()
  local room = next_argument()
  return room ~= '' and next_log(room, true) or nil
end

local function add(log, position, record)
  position = redis.call('XADD', log.stream, position, 'r', record)
  log.bytes = log.bytes + #record + BYTES_A_RECORD
  log[#log + 1], log[#log + 2] = position, log.bytes
  return position
end

-- Adds ARGV[first] to ARGV[last].
local function add_records(log, copy, first, last)
  for i = first, last do
    local position = add(log, '*', ARGV[i])
    -- The position is refused if the clock has stepped back since the main log expired.
    if copy and not pcall(add, copy, position, ARGV[i]) then
      add(copy, '*', ARGV[i])
    end
  end
end

local function millis_of(position)
  return tonumber(string.match(position, '%d+'))
end

-- Forgets the steps that are beyond the log's room, or that went with their records. Returns how many records that
-- dropped, and how many bytes are left.
local function drop_steps(log)
  local written, forgotten = unpack(redis.call('HMGET', log.size, 'written', 'forgotten'))
  written, forgotten = tonumber(written) or 0, tonumber(forgotten) or 0
  local oldest = redis.call('XRANGE', log.stream, '-', '+', 'COUNT', 1)[1]
  local last
  while true do
    local position = redis.call('HGET', log.size, forgotten + 1)
    local is_beyond = written - forgotten * STEP > log.room
    if not position or not (is_beyond or not oldest or millis_of(position) < millis_of(oldest[1])) then
      break
    end
    last, forgotten = position, forgotten + 1
    redis.call('HDEL', log.size, forgotten)
  end
  if last then
    redis.call('HSET', log.size, 'forgotten', forgotten)
  end
  return last and redis.call('XTRIM', log.stream, 'MINID', last) or 0, written - forgotten * STEP
end

-- By length, by age, and if `by_size` by that too. Returns the bytes left, if it looked at them.
local function trim(log, by_size, is_new)
  if log_length == '0' then
    if redis.call('PTTL', log.stream) == -1 then
      redis.call('PEXPIRE', log.stream, log_ttl)
    end
    return redis.call('PEXPIRE', log.size, redis.call('PTTL', log.stream))
  end
  local dropped = log.is_copy and 0 or redis.call('XTRIM', log.stream, 'MAXLEN', '~', log_length)
  local is_aging = is_new or redis.call('PTTL', log.stream) < log_least
  local also_dropped, left = 0, nil
  if is_aging then
    dropped = dropped + redis.call('XTRIM', log.stream, 'MINID', math.max(0, now - log_least))
  end
  if by_size or is_aging then
    also_dropped, left = drop_steps(log)
  end
  if dropped + also_dropped > 0 then
    redis.call('HSET', log.size, 'dropped', 1)
  end
  if is_aging then
    redis.call('PEXPIRE', log.stream, log_ttl)
    redis.call('PEXPIRE', log.size, log_ttl)
  end
  return left
end

-- Counts what was added, and trims.
local function finish(log)
  if log.bytes == 0 then
    return
  end
  local before = redis.call('HINCRBY', log.size, 'written', log.bytes) - log.bytes
  local step = math.floor(before / STEP) + 1
  local has_stepped = before + log.bytes >= step * STEP
  for i = 1, has_stepped and #log or 0, 2 do
    while before + log[i + 1] >= step * STEP do
      redis.call('HSET', log.size, step, log[i])
      step = step + 1
    end
  end
  -- Records from before the count began have no copies.
  if before == 0 and not log.is_copy and redis.call('XLEN', log.stream) > #log / 2 then
    redis.call('HSET', log.size, 'copied_since', now)
    if redis.call('XLEN', log.stream) > tonumber(log_length) then
      redis.call('HSET', log.size, 'dropped', 1)
    end
  end
  trim(log, has_stepped, before == 0)
end

-- Adds the rest of ARGV.
local function append(log, copy)
  add_records(log, copy, arguments_read + 1, #ARGV)
  finish(log)
  if copy then
    finish(copy)
  end
end

