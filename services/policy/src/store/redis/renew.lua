-- Shared by the scripts that count as a use of a session.
--
-- A session is a hash:
--   stamp, body  what the service reads and swaps
--   instance     tells this life of the id from others
--   lineage      the instances of the session and its ancestors, separated by spaces
--   family       the key of the set of its root's descendants
--   entry        its member of the tenant's index: a position, a space and its key
--   attachment   the key that leads to it, or nothing
--   kept         the keys that live as long as it does, separated by spaces
-- Keys named in these fields have the session's hash tag, so they are in the same cluster slot.

local function renew(session, ttl)
  redis.call('PEXPIRE', session, ttl)
  for key in string.gmatch(redis.call('HGET', session, 'kept') or '', '%S+') do
    redis.call('PEXPIRE', key, ttl)
  end
end

