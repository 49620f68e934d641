-- Enqueues tasks. With `watch`, the caller is told of the result. With `chained`, a refusal also
-- holds back the later tasks of the call, so that none overtakes it.
-- returns: as `accept`, or 'skipped'
-- include: accept
local halted = false

return each_task(10, function(t, kind, key, digest, body, meta, delay, expires, on_busy, watch, chained)
  if halted then return 'skipped' end
  local outcome = accept(t, kind, key, digest, body, meta, delay, expires, on_busy)
  if outcome == 'accepted' then
    if watch == '1' then call('HSET', t.task, 'watch', caller) end
  elseif outcome ~= 'same' then
    halted = chained == '1'
  end
  return outcome
end)
