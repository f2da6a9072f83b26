-- KEYS: a key, and others that live as long as it does. ARGV: the time to live.
-- Returns whether the first exists.
local keys, ttl = other_keys(), next_argument()
if not renew(keys[1], ttl) then
  return 0
end
for i = 2, #keys do
  renew(keys[i], ttl)
end
save_usage()
return 1
