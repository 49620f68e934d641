-- Appends a turn's events. The field 'printed' holds the token and number of the last call.
-- rest: kind, message id and data of each event
-- returns: 'printed' or 'stale'
-- include: events
run_even_if_full()
return each_task(2, function(t, token, sequence)
  local task = load_owned(t, token)
  if not task then return 'stale' end
  local last_token, last_sequence = string.match(task.printed or '', '(%S+) (%d+)')
  if last_token == token and tonumber(sequence) <= tonumber(last_sequence) then return 'printed' end
  for i = t.first, t.last, 3 do
    if ARGV[i] == 'reset' then
      add_reset(t, true)
    else
      call('XADD', t.events, '*', 'kind', ARGV[i], 'name', ARGV[i + 1], 'data', ARGV[i + 2])
    end
  end
  call('HSET', t.task, 'printed', token .. ' ' .. sequence)
  tell_readers(t, task)
  return 'printed'
end)
