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
  local function is_over()
    return counted('project-skills') - counted(key) + #project > tonumber(most_bytes)
  end
  if is_over() and (not sweep(1000) or is_over()) then
    return 0
  end
  local refused = refusal(key, #project)
  if refused then
    return refused
  end
  redis.call('SET', key, project, 'PX', ttl)
  count(key, #project, ttl)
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
