-- Returns a task's result, or has the caller told of its events and result from now on.
-- With `after`, also returns the events after that id, and the result only behind the last of them.
-- returns: {'result', record, events}, {'unfinished', agent, events}, {'more', '', events} or {'unknown'}
-- include: tasks
local PAGE = 500

local function add_watcher(t, watchers)
  if not watchers then return call('HSET', t.task, 'watch', caller) end
  if not string.find(watchers, caller, 1, true) then
    call('HSET', t.task, 'watch', watchers .. ' ' .. caller)
  end
end

run_even_if_full()
return each_task(1, function(t, after)
  local events = after ~= '' and call('XRANGE', t.events, '(' .. after, '+', 'COUNT', PAGE) or {}
  if events[PAGE] then return {'more', '', events} end
  local status, name, watchers = unpack(call('HMGET', t.task, 'status', 'agent', 'watch'))
  if status and status ~= 'failed' then
    add_watcher(t, watchers)
    return {'unfinished', name, events}
  end
  local record = call('GET', t.result)
  return record and {'result', record, events} or {'unknown'}
end)
