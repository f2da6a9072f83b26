-- KEYS: sessions. ARGV: the entry of the tenant's index that named each.
-- Returns each one's body, or nil if it has expired.
local page = {}
for i, session in ipairs(KEYS) do
  local current, body = unpack(redis.call('HMGET', session, 'entry', 'body'))
  page[i] = current == ARGV[i] and body
end
return page
