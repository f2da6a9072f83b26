-- For wrk: sends the requests of a file in turn, one a line as TOKEN, PATH and BODY between tabs.
-- Prints a summary as JSON.
local requests, cursor = {}, 0

function init(args)
  for line in io.lines(args[1]) do
    local token, path, body = line:match("^(.-)\t(.-)\t(.*)$")
    local headers = { ["Content-Type"] = "application/json", Authorization = "Bearer " .. token }
    requests[#requests + 1] = wrk.format("POST", path, headers, body)
  end
  -- A round may be too short for all of them, so each starts elsewhere.
  math.randomseed(os.time())
  cursor = math.random(#requests)
end

function request()
  cursor = cursor % #requests + 1
  return requests[cursor]
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format('{"requests":%d,"micros":%d,"errors":%d,"p50":%d,"p99":%d}\n', summary.requests,
    summary.duration, e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(50),
    latency:percentile(99)))
end
