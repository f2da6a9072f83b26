-- A session is a hash:
--   stamp, body  what the service reads and swaps
--   instance     tells this life of the id from others
--   lineage      the instances of the session and its ancestors, separated by spaces
--   family       the key of the set of its root's descendants
--   entry        its member of the tenant's index: a position, a space and its key
--   attachment   the key that leads to it, or nothing
--   kept         the keys that live as long as it does, separated by spaces
--
-- KEYS: the tenant's index, the family, the session, its parent (or the session again), the session that its attachment
--       was last seen to lead to (or the session again), the logs, and the keys in `kept`.
-- Returns the outcome's name. With `attached` comes the body of the session that was found, and with `follow` the key
-- to declare in another try.
local index, family, session, parent, followed = next_key(), next_key(), next_key(), next_key(), next_key()
local stamp, body, instance, lineage, position = next_argument(), next_argument(), next_argument(), next_argument(),
  next_argument()
local attachment, parent_instance, ttl, bytes = next_argument(), next_argument(), next_argument(), next_argument()
local most_sessions, most_descendants = tonumber(next_argument()), tonumber(next_argument())
local log, copy = next_log(next_argument()), next_copy()
local kept = other_keys()

local found = attachment ~= '' and redis.call('GET', attachment)
if found and found ~= followed then
  return { 'follow', found }
elseif found and redis.call('HGET', found, 'attachment') == attachment then
  return { 'attached', redis.call('HGET', found, 'body') }
elseif redis.call('EXISTS', session) == 1 then
  return { 'id taken', '' }
elseif redis.call('ZCARD', index) >= most_sessions then
  return { 'tenant full', '' }
elseif parent_instance ~= '' and redis.call('HGET', parent, 'instance') ~= parent_instance then
  return { 'parent gone', '' }
elseif parent_instance ~= '' and redis.call('SCARD', family) >= most_descendants then
  return { 'family full', '' }
end

open_usage()
local refused = refusal(session, tonumber(bytes))
if refused then
  return refused
end
if parent_instance ~= '' then
  redis.call('SADD', family, session)
end
local entry = position .. ' ' .. session
redis.call('ZADD', index, 0, entry)
redis.call('HSET', session, 'stamp', stamp, 'body', body, 'instance', instance, 'lineage', lineage,
  'family', family, 'entry', entry, 'attachment', attachment, 'kept', table.concat(kept, ' '))
if attachment ~= '' then
  redis.call('SET', attachment, session)
end
count(session, tonumber(bytes), ttl)
renew(session, ttl)
for _, key in ipairs(kept) do
  renew(key, ttl)
end
save_usage()
append(log, copy)
return { 'created', '' }
