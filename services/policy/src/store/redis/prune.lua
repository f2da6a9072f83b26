-- Removes expired sessions from the tenant's index or from a family, since expiry tells nobody.
-- KEYS: the index or the family, then sessions. ARGV: the member that named each.
for i, member in ipairs(ARGV) do
  local entry, family = unpack(redis.call('HMGET', KEYS[i + 1], 'entry', 'family'))
  if member == KEYS[i + 1] then
    if family ~= KEYS[1] then
      redis.call('SREM', KEYS[1], member)
    end
  elseif entry ~= member then
    redis.call('ZREM', KEYS[1], member)
  end
end
