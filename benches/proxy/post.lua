-- Makes wrk post the file named by $BODY, and print its results as JSON.
wrk.method = "POST"
wrk.body = assert(io.open(os.getenv("BODY"))):read("*a")
wrk.headers["Content-Type"] = "application/json"

-- `<n>` in the body becomes a text that differs in each request.
if wrk.body:find("<n>", 1, true) then
  local start, count = os.time(), 0
  function request()
    count = count + 1
    return wrk.format(nil, nil, nil, (wrk.body:gsub("<n>", start .. "-" .. count)))
  end
end

-- Each connection waits this long between requests.
local pause_ms = tonumber(os.getenv("PAUSE_MS") or "0")
if pause_ms > 0 then
  function delay() return pause_ms end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "seconds": %f, "p50_ms": %f, "p99_ms": %f, "errors": %d}\n',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
