-- Scripts run in Redis, which has Lua 5.1. A file of shared functions is joined to the scripts that call them.
std = "lua51"
read_globals = { "ARGV", "KEYS", "redis", "struct", "add_records", "append", "renew", "trim" }
files["e2e/**"] = { std = "luajit", globals = { "init", "request", "done" }, read_globals = { "wrk" } }
files["**/renew.lua"] = { ignore = { "211/renew" } }
files["**/append.lua"] = { ignore = { "211/append" } }
