-- Reads a session's state in one step; or, with `only_log`, a page of that log.
-- The page is the last `limit` entries before the position `before`.
-- returns: '' if there is no state, or {{name, payload}..., {name, start, entries}...}
-- include: logs
return each_task(3, function(t, only_log, limit, before)
  local fields
  if only_log == '' then
    fields = call('HGETALL', t.state)
  else
    local log, value = unpack(call('HMGET', t.state, 'l:' .. only_log, 'v:' .. only_log))
    fields = log and {'l:' .. only_log, log} or value and {'v:' .. only_log, value} or {}
  end
  if not fields[1] then return '' end
  local values, logs = {}, {}
  for i = 1, #fields, 2 do
    local prefix, name = string.sub(fields[i], 1, 2), string.sub(fields[i], 3)
    if prefix == 'v:' then
      values[#values + 1] = {name, fields[i + 1]}
    elseif prefix == 'l:' then
      local start, stop = log_range(fields[i + 1])
      if before ~= '' then stop = math.min(stop, tonumber(before)) end
      if limit ~= '' then start = math.max(start, stop - limit) end
      logs[#logs + 1] = {name, start, read_entries(t, name, start, stop)}
    end
  end
  return {values, logs}
end)
