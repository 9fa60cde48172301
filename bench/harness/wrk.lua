-- Sends prepared requests in turn, and counts the answers by what they hold. See wrk.py.
local ffi = require("ffi")
ffi.cdef("int getpid(void); int kill(int pid, int signal); int usleep(unsigned);")
local SIGINT = 2

local requests, sent, answered, thread = {}, 0, 0
local serial, stop_after, markers
-- In a load of chains, the steps that can be taken next, each with the id that it carries.
local ready

function setup(only)
  thread = only
end

function init(args)
  local numbered, carried = args[2], args[3]
  serial, stop_after, markers = tonumber(args[4]), tonumber(args[5]), { unpack(args, 6) }
  local file = assert(io.open(args[1], "rb"))
  for length in file:lines() do
    local text = file:read(tonumber(length))
    local from, to = text:find(carried, 1, true)
    if from then ready = {} else from, to = text:find(numbered, 1, true) end
    requests[#requests + 1] = from and { text:sub(1, from - 1), text:sub(to + 1) } or { text }
  end
  counts, stray = {}, ""
  for i = 1, #markers do counts[i] = 0 end
end

function request()
  if ready then
    local step, id = unpack(table.remove(ready, 1) or { 1 })
    local parts = requests[sent * #markers % #requests + step]
    sent = sent + 1
    return id and parts[1] .. id .. parts[2] or parts[1]
  end
  local parts = requests[sent % #requests + 1]
  sent = sent + 1
  return parts[2] and parts[1] .. string.format("%016d", serial + sent) .. parts[2] or parts[1]
end

function response(status, _, body)
  answered = answered + 1
  if answered == stop_after then
    wrk.thread:stop()
    -- Wake the main thread, which sleeps for the whole duration, once it has had time to lie down.
    ffi.C.usleep(50000)
    ffi.C.kill(ffi.C.getpid(), SIGINT)
  end
  if status >= 200 and status < 300 then
    for i = 1, #markers do
      if body:find(markers[i], 1, true) then
        counts[i] = counts[i] + 1
        if ready and i < #markers then ready[#ready + 1] = { i + 1, body:match('"id":"(.-)"') } end
        return
      end
    end
  end
  stray = status .. " " .. body:sub(1, 300)
end

function done(summary, latency)
  local errors = summary.errors
  local broken = errors.connect + errors.read + errors.write + errors.timeout
  print("\nresult", summary.requests, summary.duration, latency:percentile(50), broken,
    unpack(thread:get("counts")))
  print(thread:get("stray"))
end
