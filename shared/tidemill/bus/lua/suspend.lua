-- Ends a turn that waits for signals. The task keeps its session, and holds no ready entry.
-- rest: for each wait, its signal's slot, name, payload, and deadline or ''
-- returns: 'waiting'; 'queued' if a signal or a cancel has come meanwhile; or 'stale'
-- include: mailbox events
run_even_if_full()
return each_task(1, function(t, token)
  local task = load_owned(t, token)
  if not task then return 'stale' end
  acknowledge(task.entry)
  end_turn(t, 'waiting')
  call('HDEL', t.task, 'crashes')

  local slots, deadline, answered = {}, FOREVER, task.cancel
  for i = t.first, t.last, 4 do
    local counted = call('HMGET', t.task, 'sent:' .. ARGV[i], 'taken:' .. ARGV[i])
    answered = answered or counted[1] ~= counted[2]
    slots[#slots + 1] = ARGV[i]
    deadline = math.min(deadline, tonumber(ARGV[i + 3]) or FOREVER)
  end
  if answered then
    resume(t)
    return 'queued'
  end

  call('HSET', t.task, 'waits', table.concat(slots, ' '), 'wait_name', ARGV[t.first + 1],
    'wait_payload', ARGV[t.first + 2])
  call('ZADD', waiting, now, t.id)
  if deadline < FOREVER then set_timer(t, timers, deadline) end
  for i = t.first, t.last, 4 do add_event(t, 'waiting', ARGV[i + 1], ARGV[i + 2]) end
  tell_readers(t, task)
  return 'waiting'
end)
