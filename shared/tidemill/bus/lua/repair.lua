-- Gives a task a new ready entry, after its stream was deleted.
-- include: mailbox
run_even_if_full()
return each_task(0, function(t)
  local task = load(t)
  if not task then return 'sound' end
  if task.status == 'running' and not call('XRANGE', ready, task.entry, task.entry)[1] then
    end_turn(t, 'queued')
  elseif task.status ~= 'queued' or not is_head(t) then
    return 'sound'
  end
  make_ready(t.id, t.session)
  return 'repaired'
end)
