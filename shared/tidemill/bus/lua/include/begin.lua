-- Starts a turn for a ready entry that the caller holds: sets its token, and returns what it needs.
-- include: finish events
local SUSPECT_AFTER = 2
local reply_bytes = 0

local function recorded_steps(t)
  local steps, fields = {}, call('HGETALL', t.task)
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 5) == 'step:' then
      steps[#steps + 1] = {string.sub(fields[i], 6), fields[i + 1]}
    end
  end
  return steps
end

-- Where the caller's copy of a log ends, if that copy is a true prefix of the stored log.
local function cached_until(t, name, start, stop)
  for i = t.first, t.last, 4 do
    if ARGV[i] == name then
      local cached_stop = tonumber(ARGV[i + 2])
      if tonumber(ARGV[i + 1]) <= start and start < cached_stop and cached_stop <= stop then
        local entry = call('HGET', t.log, (cached_stop - 1) .. ':' .. name) or ''
        if string.sub(entry, 1, STAMP) == ARGV[i + 3] then return cached_stop end
      end
    end
  end
  return start
end

local function read_state(t)
  local values, logs, fields = {}, {}, call('HGETALL', t.state)
  for i = 1, #fields, 2 do
    local prefix, name = string.sub(fields[i], 1, 2), string.sub(fields[i], 3)
    if prefix == 'v:' then
      values[#values + 1] = {name, fields[i + 1]}
      reply_bytes = reply_bytes + #fields[i + 1]
    elseif prefix == 'l:' then
      local start, stop = log_range(fields[i + 1])
      local entries = read_entries(t, name, cached_until(t, name, start, stop), stop)
      for _, entry in ipairs(entries) do reply_bytes = reply_bytes + #entry end
      logs[#logs + 1] = {name, start, stop, entries}
    end
  end
  return values, logs
end

-- Returns 'gone'; 'paused'; 'suspect', unless `alone`; or
--   {kind, body, submitted, meta, failures, cancel, steps, id of the session's next task, version,
--   values, logs}. `values` and `logs` are left out if `cached_version` is the stored one, and all
--   but the first three for a new task with no session and no meta.
-- A script that knows the mailbox's first two items, or the version, sets t.front or t.version.
local function begin(t, entry, token, cached_version, alone, streams)
  local status, kind, body, meta, submitted, expires, begun = unpack(call('HMGET', t.task,
    'status', 'kind', 'body', 'meta', 'submitted', 'expires', 'begun'))
  local held_token, held_entry, failures, cancel, crashes, printed, observed
  if begun then
    held_token, held_entry, failures, cancel, crashes, printed, observed = unpack(call('HMGET',
      t.task, 'token', 'entry', 'failures', 'cancel', 'crashes', 'printed', 'observed'))
  end

  local front = t.front or t.mailbox and call('LRANGE', t.mailbox, '0', '1')
  local is_first = not front or string.sub(front[1] or '', 1, -2) == t.id

  if held_token ~= token then
    -- A running task's own entry comes again when its group has been deleted and made anew.
    if not (status == 'queued' and is_first or held_entry == entry) then
      acknowledge(entry)
      return 'gone'
    end
    if expires and not begun and tonumber(expires) <= now then
      acknowledge(entry)
      finish(t, load(t), 'expired', {})
      return 'gone'
    end
    if options().paused and not cancel then return 'paused' end
    if crashes and tonumber(crashes) >= SUSPECT_AFTER and alone ~= '1' then return 'suspect' end
    call('HSET', t.task, 'status', 'running', 'token', token, 'entry', entry, 'begun', now_text)
    if observed then unbury_observed(t, tonumber(observed), token) end
    if printed and streams == '1' then
      add_reset(t)
      tell_readers(t, load(t))
    end
  end

  reply_bytes = reply_bytes + #(body or '')
  if not (t.state or begun or meta) and submitted then return {kind or '', body or '', submitted} end
  local version = t.version or t.state and call('HGET', t.state, 'version') or ''
  local reply = {kind or '', body or '', submitted, meta or '', failures or '0', cancel or '',
    begun and recorded_steps(t) or '', front and string.sub(front[2] or '', 1, -2) or '', version}
  if version ~= cached_version then reply[10], reply[11] = read_state(t) end
  return reply
end
