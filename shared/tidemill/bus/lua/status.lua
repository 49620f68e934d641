-- Counts a lane's work without changing it. It costs the same however many tasks and sessions wait.
-- returns: {now, ready entries, those under a live lease, when the oldest of the others was queued
--   or 0, waiting, retrying, dead, sessions, the stats hash}
-- include: lane
local function queued_at(entry)
  return tonumber(string.match(entry, '^%d+'))
end

local held, oldest, delivered = 0, 0, '0-0'
local groups = redis.pcall('XINFO', 'GROUPS', ready)
for _, group in ipairs(groups.err and {} or groups) do
  local info = {}
  for i = 1, #group, 2 do info[group[i]] = group[i + 1] end
  if info.name == GROUP then
    held, delivered = info.pending, info['last-delivered-id']
  end
end
local unread = call('XRANGE', ready, '(' .. delivered, '+', 'COUNT', 1)[1]
if unread then oldest = queued_at(unread[1]) end

-- What a dead worker holds is for any other to take.
for _, consumer in ipairs(held > 0 and call('XINFO', 'CONSUMERS', ready, GROUP) or {}) do
  local name, pending = consumer[2], consumer[4]
  local lease = tonumber(string.match(name, '/(%d+)$')) or 15000
  if pending > 0 then
    local lapsed = call('XPENDING', ready, GROUP, 'IDLE', lease, '-', '+', pending, name)
    held = held - #lapsed
    if lapsed[1] and (oldest == 0 or queued_at(lapsed[1][1]) < oldest) then
      oldest = queued_at(lapsed[1][1])
    end
  end
end

return {now, call('XLEN', ready), held, oldest, call('ZCARD', waiting), call('ZCARD', retries),
  call('ZCOUNT', dead, now - dead_ttl, '+inf'),
  call('ZCARD', sessions) - call('ZCOUNT', expiring, 0, now), call('HGETALL', stats)}
