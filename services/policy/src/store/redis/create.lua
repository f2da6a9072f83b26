-- KEYS: the tenant's index, the family, the session, then its ancestors, nearest first.
-- Returns the outcome's name, and for `attached` the body of the session that was found.
local index, family, session, parent = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local stamp, body, instance, lineage, position, attachment, kept, ttl = unpack(ARGV, 1, 8)
local most_sessions, most_descendants, parent_instance = tonumber(ARGV[9]), tonumber(ARGV[10]), ARGV[11]

if attachment ~= '' then
  local found = redis.call('GET', attachment)
  if found and redis.call('HGET', found, 'attachment') == attachment then
    return { 'attached', redis.call('HGET', found, 'body') }
  end
end
if redis.call('EXISTS', session) == 1 then
  return { 'id taken', '' }
end

-- Expiry tells nobody, so each creation looks at a few entries. That keeps the dead ones a small share.
for _, entry in ipairs(redis.call('ZRANDMEMBER', index, redis.call('ZCARD', index) < most_sessions and 4 or 256)) do
  if redis.call('HGET', string.match(entry, ' (.*)'), 'entry') ~= entry then
    redis.call('ZREM', index, entry)
  end
end
if redis.call('ZCARD', index) >= most_sessions then
  return { 'tenant full', '' }
end

if parent then
  if redis.call('HGET', parent, 'instance') ~= parent_instance then
    return { 'parent gone', '' }
  end
  if redis.call('SCARD', family) >= most_descendants then
    for _, member in ipairs(redis.call('SMEMBERS', family)) do
      if redis.call('HGET', member, 'family') ~= family then
        redis.call('SREM', family, member)
      end
    end
    if redis.call('SCARD', family) >= most_descendants then
      return { 'family full', '' }
    end
  end
  redis.call('SADD', family, session)
end

local entry = position .. ' ' .. session
redis.call('ZADD', index, 0, entry)
redis.call('HSET', session, 'stamp', stamp, 'body', body, 'instance', instance, 'lineage', lineage,
  'family', family, 'entry', entry, 'attachment', attachment, 'kept', kept)
if attachment ~= '' then
  redis.call('SET', attachment, session)
end
for i = 3, #KEYS do
  renew(KEYS[i], ttl)
end
append(12)
return { 'created', '' }
