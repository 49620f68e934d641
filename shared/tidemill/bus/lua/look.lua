-- Reads a task without changing it. With `with_body`, its message too.
-- returns: {result record or '', the fields below, body or ''}; a missing field is ''
-- include: tasks
return each_task(1, function(t, with_body)
  local fields = call('HMGET', t.task, 'status', 'agent', 'session', 'key', 'kind', 'submitted',
    'failures', 'begun', 'error_type', 'error', 'wait_name', 'wait_payload', 'asks')
  for i = 1, #fields do fields[i] = fields[i] or '' end
  return {call('GET', t.result) or '', fields, with_body == '1' and call('HGET', t.task, 'body') or ''}
end)
