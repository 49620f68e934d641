-- Message logs. The state hash holds 'l:<name>' = '<start> <stop>', and the log hash holds the
-- entries '<position>:<name>'. An entry starts with a stamp, which names the commit that wrote it.
-- include: tasks
local STAMP = 8
local OBSERVED = '_observed_msgs'

local function log_range(header)
  local start, stop = string.match(header or '0 0', '(%d+) (%d+)')
  return tonumber(start), tonumber(stop)
end

local function entry_fields(name, start, stop)
  local fields = {}
  for position = start, stop - 1 do fields[#fields + 1] = position .. ':' .. name end
  return fields
end

local function read_entries(t, name, start, stop)
  local entries = {}
  for first = start, stop - 1, 4000 do
    local fields = entry_fields(name, first, math.min(first + 4000, stop))
    for _, entry in ipairs(call('HMGET', t.log, unpack(fields))) do
      entries[#entries + 1] = entry or ''
    end
  end
  return entries
end

local function drop_entries(t, name, start, stop)
  call_with_all('HDEL', t.log, entry_fields(name, start, stop))
end

-- Removes and returns the session's observed messages, and the position after them.
local function take_observed(t)
  local start, stop = log_range(call('HGET', t.state, 'l:' .. OBSERVED))
  local entries = read_entries(t, OBSERVED, start, stop)
  drop_entries(t, OBSERVED, start, stop)
  return entries, stop
end

-- Moves the observed buffer into a dead letter, as its fields 'observed:<n>'.
local function bury_observed(t)
  local entries, stop = take_observed(t)
  if not entries[1] then return end
  local before = call('HINCRBY', t.task, 'observed', #entries) - #entries
  for n, entry in ipairs(entries) do call('HSET', t.task, 'observed:' .. (before + n), entry) end
  call('HSET', t.state, 'l:' .. OBSERVED, stop .. ' ' .. stop, 'version', t.id .. now_text)
end

-- Puts a retried task's observed messages back, ahead of those that came since.
local function unbury_observed(t, buried, token)
  local later, start = take_observed(t)
  for n = 1, buried + #later do
    local entry = later[n - buried] or call('HGET', t.task, 'observed:' .. n)
    call('HSET', t.log, (start + n - 1) .. ':' .. OBSERVED,
      string.sub(token, -STAMP) .. string.sub(entry, STAMP + 1))
    call('HDEL', t.task, 'observed:' .. n)
  end
  call('HDEL', t.task, 'observed')
  call('HSET', t.state, 'l:' .. OBSERVED, start .. ' ' .. (start + buried + #later),
    'version', token .. '+')
  call('ZADD', sessions, 0, t.session)
end
