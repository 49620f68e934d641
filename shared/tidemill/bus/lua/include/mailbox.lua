-- A session's mailbox, and the ways onto the ready stream.
-- A mailbox item is the task id and the first letter of its kind.
-- A task may have more than one ready entry; `begin` drops those that it does not need.
-- include: tasks
local FOREVER = 99999999999999

local function make_ready(id, session)
  call('XADD', ready, '*', 'task', id, 'session', session)
end

local function mailbox_item(t, kind)
  return t.id .. string.sub(kind, 1, 1)
end

local function is_head(t)
  return not t.mailbox or string.sub(call('LINDEX', t.mailbox, 0) or '', 1, -2) == t.id
end

local function enter_mailbox(t, kind)
  if not t.mailbox then return make_ready(t.id, '') end
  if call('RPUSH', t.mailbox, mailbox_item(t, kind)) == 1 then
    make_ready(t.id, t.session)
    if call('PERSIST', t.state) == 1 then
      call('PERSIST', t.log)
      call('ZREM', expiring, t.session)
    end
  end
end

local function start_session_ttl(t)
  local ttl = options().session_ttl
  if ttl and call('PEXPIRE', t.state, ttl) == 1 then
    call('PEXPIRE', t.log, ttl)
    call('ZADD', expiring, now + ttl, t.session)
  end
end

local function leave_mailbox(t, kind)
  local item = mailbox_item(t, kind)
  local front = call('LRANGE', t.mailbox, '0', '2')
  if front[1] ~= item then return call('LREM', t.mailbox, -1, item) end
  call('LPOP', t.mailbox)
  if not front[2] then return start_session_ttl(t) end
  t.promoted = {front[2], front[3]}
  make_ready(string.sub(front[2], 1, -2), t.session)
end

-- `aside` lists a session's delayed tasks (FOREVER) and dead letters (by their expiry).
local function set_aside(t, score)
  if not t.aside then return end
  if score then call('ZADD', t.aside, score, t.id) else call('ZREM', t.aside, t.id) end
  call('ZREMRANGEBYSCORE', t.aside, 0, now)
  local latest = tonumber(call('ZRANGE', t.aside, -1, -1, 'WITHSCORES')[2])
  if latest == FOREVER then
    call('PERSIST', t.aside)
  elseif latest then
    call('PEXPIREAT', t.aside, latest)
  end
end

-- Workers look at the timers once a second, and are told of one that cannot wait for that.
local function set_timer(t, set, due)
  call('ZADD', set, due, t.id .. t.session)
  if due - now < 1500 and call('ZRANK', set, t.id .. t.session) == 0 then
    notify('timers', 't', t.id, math.max(due - now, 0) .. ' ' .. agent)
  end
end

local function clear_timer(t)
  call('ZREM', timers, t.id .. t.session)
  call('ZREM', retries, t.id .. t.session)
  call('ZREM', waiting, t.id)
end

-- Revokes the running turn's token, and leaves the task in `status`.
local function end_turn(t, status)
  call('HSET', t.task, 'status', status)
  call('HDEL', t.task, 'token', 'entry')
end

-- Queues a task that holds its session's head, and has no running turn.
local function resume(t)
  call('HSET', t.task, 'status', 'queued')
  call('HDEL', t.task, 'waits', 'wait_name', 'wait_payload')
  clear_timer(t)
  make_ready(t.id, t.session)
end
