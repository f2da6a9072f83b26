-- KEYS: a project, or the hash of a tenant's skills and their `revision`.
-- ARGV: the operation's name, then its arguments.
local key = next_key()
local operations = {}

-- The number and size of the skills other than `except`.
local function other_skills(except)
  local skills, bytes = 0, 0
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if field ~= 'revision' and field ~= except then
      skills, bytes = skills + 1, bytes + redis.call('HSTRLEN', key, field)
    end
  end
  return skills, bytes
end

function operations.put_project(project, ttl, most_bytes)
  local bytes = #project + BYTES_A_KEY
  local function is_over(limit)
    return counted('project-skills') - counted(key) + bytes > limit
  end
  -- Projects outlive their sessions and nobody can delete one, so they may not take all the room.
  local room = math.min(most_bytes, state_room / 2)
  if is_over(room) and (not sweep(1000) or is_over(room)) then
    return is_over(tonumber(most_bytes)) and 0 or over_quota()
  end
  local refused = refusal(key, bytes)
  if refused then
    return refused
  end
  redis.call('SET', key, project, 'PX', ttl)
  count(key, bytes, ttl)
  return 1
end

function operations.put_skill(revision, field, skill, most_skills, most_bytes)
  local others, bytes = other_skills(field)
  bytes = bytes + #skill
  if others >= tonumber(most_skills) or bytes > tonumber(most_bytes) then
    return 0
  end
  local refused = #skill > redis.call('HSTRLEN', key, field) and refusal(key, bytes)
  if refused then
    return refused
  end
  redis.call('HSET', key, 'revision', revision, field, skill)
  count(key, bytes, -1)
  return 1
end

function operations.delete_skill(revision, field)
  if redis.call('HDEL', key, field) == 0 then
    return 0
  end
  local others, bytes = other_skills()
  if others == 0 then
    redis.call('DEL', key)
    uncount(key)
  else
    redis.call('HSET', key, 'revision', revision)
    count(key, bytes, -1)
  end
  return 1
end

local operation = operations[next_argument()]
open_usage()
local reply = operation(other_arguments())
save_usage()
return reply
