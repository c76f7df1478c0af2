-- For wrk: sends the bodies in a file one after another, each from the next account.
-- Arguments: file, path, first request's number, mean pause in ms, length of a binary head.
-- The file holds each body after its length in ten digits. A body that starts with a space
-- comes from one of the ring's accounts.
local bodies, head, sent, pause = {}, "", 0, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  while true do
    local length = tonumber(file:read(10))
    if not length then break end
    bodies[#bodies + 1] = file:read(length)
  end
  sent, pause = tonumber(args[3]), tonumber(args[4])
  head = "POST " .. args[2] .. " HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    .. "Content-Type: application/json\r\nUser-Agent: wrk\r\n"
    .. (args[5] ~= "0" and "Inference-Header-Content-Length: " .. args[5] .. "\r\n" or "")
end

function request()
  sent = sent + 1
  local body = bodies[sent % #bodies + 1]
  local ring = body:byte(1) == 32
  local number = ring and 10000 + math.random(300) or math.random(5000)
  return head .. string.format(
    "X-Account-Id: a%d\r\nX-Forwarded-For: 10.0.%d.%d\r\nContent-Length: %d\r\n\r\n",
    number, number / 256, number % 256, #body) .. body
end

if os.getenv("PACED") then
  function delay() return math.floor(2 * pause * math.random() + 0.5) end
end

function done(summary, latency)
  local errors = summary.errors
  print(summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, errors.status + errors.read + errors.write + errors.timeout)
end
