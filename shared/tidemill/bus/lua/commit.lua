-- Ends a turn with a result: writes its state, its outgoing tasks and the result, all or none.
-- rest, in any number:
--   'set', name, payload
--   'remove', name
--   'log', name, start, new start, stop, n, and n entries to append
--   'send', id, agent, session, kind, body, meta, delay
-- returns: 'committed'; 'stale'; 'cancel' if the task is to end cancelled instead; or 'changed' if
--   the state is no longer the one that the turn loaded
-- include: finish

local function write_changes(t, token)
  local fields, i = {}, t.first
  while i <= t.last do
    local change, name = ARGV[i], ARGV[i + 1]
    if change == 'set' then
      fields[#fields + 1], fields[#fields + 2] = 'v:' .. name, ARGV[i + 2]
      i = i + 3
    elseif change == 'log' then
      local new_start, stop, appended = ARGV[i + 3], tonumber(ARGV[i + 4]), tonumber(ARGV[i + 5])
      if new_start ~= ARGV[i + 2] then
        drop_entries(t, name, tonumber(ARGV[i + 2]), tonumber(new_start))
      end
      local entries = {}
      for n = 1, appended do
        entries[2 * n - 1], entries[2 * n] = (stop + n - 1) .. ':' .. name, ARGV[i + 5 + n]
      end
      call_with_all('HSET', t.log, entries)
      fields[#fields + 1], fields[#fields + 2] = 'l:' .. name, new_start .. ' ' .. (stop + appended)
      i = i + 6 + appended
    elseif change == 'remove' then
      drop_entries(t, name, log_range(call('HGET', t.state, 'l:' .. name)))
      call('HDEL', t.state, 'v:' .. name, 'l:' .. name)
      i = i + 2
    else
      call('XADD', inbox, '*', 'op', 'send', 'task', name, 'agent', ARGV[i + 2],
        'session', ARGV[i + 3], 'kind', ARGV[i + 4], 'body', ARGV[i + 5], 'meta', ARGV[i + 6],
        'delay', ARGV[i + 7])
      i = i + 8
    end
  end
  if t.state then
    fields[#fields + 1], fields[#fields + 2] = 'version', token
    call_with_all('HSET', t.state, fields)
  end
end

run_even_if_full()
return each_task(5, function(t, token, status, reply, text, loaded_version)
  local task = load_owned(t, token)
  if not task then
    local writer = string.match(call('GETRANGE', t.result, 0, 127), '^%S* %S* %S* %S* (%S*)')
    return writer == token and 'committed' or 'stale'
  end
  if task.cancel and status ~= 'cancelled' then return 'cancel' end
  if t.state then
    if (call('HGET', t.state, 'version') or '') ~= loaded_version then return 'changed' end
    if loaded_version == '' then
      call('ZADD', sessions, 0, t.session)
      call('ZREM', expiring, t.session)
    end
  end
  write_changes(t, token)
  finish(t, task, status, {reply = reply, text = text})
  return 'committed'
end)
