-- Confirms one or more views, each by itself.
-- KEYS: for each view, its tenant's log and the tenant, unless the view before had the same; then its session and that
--       session's ancestors.
-- ARGV: a session's least and renewed time to live, a log's least and renewed time to live, a log's length. Then for
--       each view: its head, the stamps of its sessions, and its records.
-- A head holds whether the tenant is another, whether to renew, valid until (0: for ever), the numbers of sessions and
-- of records, and the tenant's stamp.
-- Returns the time, then for each view nil if it holds. If not, for the tenant and each session: 1 (same), 0 (gone), or
-- {stamp, body}.
local session_least, session_ttl = tonumber(ARGV[1]), ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function change(key, stamp, seen)
  if stamp == seen then
    return 1
  end
  return stamp and stamp ~= '' and { stamp, redis.call('HGET', key, 'body') } or 0
end

local reply, written, last_key, head = { now }, {}, 0, 6
local log, tenant, tenant_stamp
while head <= #ARGV do
  local is_another, renews, valid_until, sessions, records, rest = struct.unpack('>BBdI4I4', ARGV[head])
  if is_another == 1 then
    log, tenant, last_key = KEYS[last_key + 1], KEYS[last_key + 2], last_key + 2
    -- A tenant that stored nothing has no key, and the empty stamp.
    tenant_stamp = redis.call('HGET', tenant, 'stamp') or ''
  end
  local changes = { change(tenant, tenant_stamp, string.sub(ARGV[head], rest)) }
  local holds, alive = changes[1] == 1 and (valid_until == 0 or now < valid_until), sessions > 0
  for i = 1, sessions do
    local session = KEYS[last_key + i]
    local found = change(session, redis.call('HGET', session, 'stamp'), ARGV[head + i])
    changes[i + 1], holds, alive = found, holds and found == 1, alive and found ~= 0
  end

  if alive and renews == 1 and redis.call('PTTL', KEYS[last_key + 1]) < session_least then
    for i = 1, sessions do
      renew(KEYS[last_key + i], session_ttl)
    end
  end
  if holds and records > 0 then
    add_records(log, head + sessions + 1, head + sessions + records)
    written[log] = true
  end
  reply[#reply + 1] = not holds and changes
  last_key, head = last_key + sessions, head + sessions + records + 1
end

for grown in pairs(written) do
  trim(grown, unpack(ARGV, 3, 5))
end
if not next(written) then
  -- A demoted master may be stale, and refuses writes alone. This one changes nothing: a tenant never expires.
  redis.call('PERSIST', tenant)
end
return reply
