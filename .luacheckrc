-- Scripts run in Redis, which has Lua 5.1. A file of shared functions is joined to the scripts that call them.
std = "lua51"
read_globals = { "ARGV", "KEYS", "redis", "struct",
  -- inputs.lua
  "arguments_read", "keys_read", "next_argument", "next_key", "now", "other_arguments", "other_keys", "today",
  "write_even_if_full",
  -- usage.lua
  "BYTES_A_KEY", "state_room", "over_quota",
  "count", "counted", "events_room", "is_full", "open_usage", "refusal", "renew", "rings", "save_usage", "sweep", "uncount",
  "usage",
  -- log.lua
  "add_records", "append", "finish", "log_length", "next_copy", "next_log", "trim" }
files["e2e/**"] = { std = "luajit", globals = { "init", "request", "done" }, read_globals = { "wrk" } }
for _, shared in ipairs({ "inputs", "usage", "log" }) do
  files["**/" .. shared .. ".lua"] = { ignore = { "211" } }
end
