-- Confirms one or more views, each by itself.
-- KEYS: the log that records are copied to, if any. Then for each view: its tenant's main log, the tenant and its daily
--       usage, unless the view before had the same; then its session and that session's ancestors; then its receipt.
-- ARGV: the copy's room, and a session's least time to live. Then for each view: its head, the stamps of its sessions,
--       its records, and its receipt's text and time to live.
-- A head holds whether the tenant is another, whether to renew, whether the records are checks, whether there is a
-- receipt, valid until (0: for ever), the main log's room, the numbers of sessions and of records, and the tenant's
-- stamp.
-- Returns the time, then two values for each view. The first is nil if the view holds, or the text of an earlier
-- receipt. If it does not hold, it has for the tenant and each session: 1 (same), 0 (gone), or {stamp, body}. The
-- second names the keys to renew, if that is due.
local copy, session_least = next_copy(), tonumber(next_argument())
if copy then
  write_even_if_full(copy.size)
end

local function change(key, stamp, seen)
  if stamp == seen then
    return 1
  end
  return stamp and stamp ~= '' and { stamp, redis.call('HGET', key, 'body') } or 0
end

local function to_renew(first, last)
  local is_due = false
  for i = first, last do
    is_due = is_due or redis.call('PTTL', KEYS[i]) < session_least
  end
  local keys = is_due and {}
  for i = first, is_due and last or 0 do
    keys[#keys + 1] = KEYS[i] .. ' ' .. (redis.call('HGET', KEYS[i], 'kept') or '')
  end
  return keys and table.concat(keys, ' ')
end

local reply, logs, head, has_written = { now }, {}, arguments_read + 1, false
local log, tenant, tenant_stamp
while head <= #ARGV do
  local is_another, renews, are_checks, has_receipt, valid_until, room, sessions, records, rest =
    struct.unpack('>BBBBddI4I4', ARGV[head])
  if is_another == 1 then
    log, tenant = next_log(room), next_key()
    log = logs[log.stream] or log
    logs[log.stream], log.daily_usage, log.checks = log, next_key(), log.checks or 0
    -- A tenant that stored nothing has no key, and the empty stamp.
    tenant_stamp = redis.call('HGET', tenant, 'stamp') or ''
  end
  local changes = { change(tenant, tenant_stamp, string.sub(ARGV[head], rest)) }
  local holds, alive = changes[1] == 1 and (valid_until == 0 or now < valid_until), sessions > 0
  for i = 1, sessions do
    local session = next_key()
    local found = change(session, redis.call('HGET', session, 'stamp'), ARGV[head + i])
    changes[i + 1], holds, alive = found, holds and found == 1, alive and found ~= 0
  end
  local due = alive and renews == 1 and to_renew(keys_read - sessions + 1, keys_read)
  local last, receipt, earlier = head + sessions + records, has_receipt == 1 and next_key(), false
  if holds and receipt and not redis.call('SET', receipt, ARGV[last + 1], 'NX', 'PX', ARGV[last + 2]) then
    earlier = redis.call('GET', receipt)
  elseif holds and records > 0 then
    add_records(log, copy, head + sessions + 1, last)
    log.checks, has_written = log.checks + are_checks * records, true
  end
  reply[#reply + 1] = earlier or not holds and changes
  reply[#reply + 1] = due
  head = last + 2 * has_receipt + 1
end

for _, grown in pairs(logs) do
  finish(grown)
  if grown.checks > 0 then
    redis.call('HINCRBY', grown.daily_usage, today .. ':checks', grown.checks)
  end
end
if copy then
  finish(copy)
end
if not has_written then
  -- A demoted master may be stale, and refuses writes alone. This one changes nothing: a tenant never expires.
  redis.call('PERSIST', tenant)
end
return reply
