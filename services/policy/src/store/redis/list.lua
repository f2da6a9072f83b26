-- KEYS: the tenant's index. ARGV: the upper bound, as ZRANGE BYLEX takes it, and how many entries to read.
-- Returns {position, body} for each; the body is nil if the session has expired.
local page = {}
for i, entry in ipairs(redis.call('ZRANGE', KEYS[1], ARGV[1], '-', 'BYLEX', 'REV', 'LIMIT', 0, ARGV[2])) do
  local position, session = string.match(entry, '(%S+) (.*)')
  local current, body = unpack(redis.call('HMGET', session, 'entry', 'body'))
  page[i] = { position, current == entry and body }
end
return page
