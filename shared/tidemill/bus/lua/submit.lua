-- Enqueues tasks. In the mode 'watch', the caller is told of the result. In 'chained', a refusal
-- also holds back the later tasks of the call, so that none overtakes it.
-- returns: as `accept`, or 'skipped'
-- include: accept
local halted = false

return each_task(3, function(t, kind, body, mode)
  if halted then return 'skipped' end
  local outcome = accept(t, kind, body)
  if outcome == 'accepted' then
    if mode == 'watch' then call('HSET', t.task, 'watch', caller) end
  elseif outcome ~= 'same' then
    halted = mode == 'chained'
  end
  return outcome
end)
