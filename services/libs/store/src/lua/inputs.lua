-- Reads a script's keys and arguments in order, so that each shared file can take its own from the front.
local keys_read, arguments_read = 0, 0

local function next_key()
  keys_read = keys_read + 1
  return KEYS[keys_read]
end

local function next_argument()
  arguments_read = arguments_read + 1
  return ARGV[arguments_read]
end

local function other_keys()
  return { unpack(KEYS, keys_read + 1) }
end

local function other_arguments()
  return unpack(ARGV, arguments_read + 1)
end

local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local today = math.floor(now / 86400000)

-- A full Redis refuses a script's write only if it is the first. This one changes nothing, and needs no memory.
local function write_even_if_full(hash)
  redis.call('HDEL', hash, '')
end

