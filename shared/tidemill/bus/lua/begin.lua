-- Starts turns.
-- rest: for each log that the caller has cached, its name, start, stop and last stamp
-- returns: as `begin`, or 'again' if this reply is already large
-- include: begin
local REPLY_BYTES = 8 * 1024 * 1024

-- A batch is mostly the entries of one read, so one look finds them all.
local owned = {}
local function look_from(entry)
  local most = math.ceil((#ARGV - OWN_ARGS) / 8)
  for _, pending in ipairs(redis.pcall('XPENDING', ready, GROUP, entry, '+', most, caller)) do
    owned[pending[1]] = true
  end
end

run_even_if_full()
look_from(ARGV[OWN_ARGS + 3] or '+')
return each_task(5, function(t, entry, token, cached_version, alone, streams)
  if reply_bytes > REPLY_BYTES then return 'again' end
  if not (owned[entry] or owns_entry(entry)) then return 'gone' end
  return begin(t, entry, token, cached_version, alone, streams)
end)
