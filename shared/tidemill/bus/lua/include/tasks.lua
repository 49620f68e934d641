-- Runs a transition for each task of a batch, and returns their replies in order.
-- keys of a task: task, result, events; with a session: mailbox, state, log, aside; then extras
-- args of a task: id, session, n, and n more. The first `arity` of those are the transition's
-- parameters; it finds the others in ARGV from t.first to t.last.
-- `extra_keys` is their number, or a function that tells it from the first parameter.
-- include: lane

local function each_task(arity, transition, extra_keys)
  local replies, k, a = {}, OWN_KEYS, OWN_ARGS
  while ARGV[a] do
    local t = {
      id = ARGV[a], session = ARGV[a + 1], first = a + 3 + arity, last = a + 2 + ARGV[a + 2],
      task = KEYS[k], result = KEYS[k + 1], events = KEYS[k + 2],
    }
    k = k + 3
    if t.session ~= '' then
      t.mailbox, t.state, t.log, t.aside = unpack(KEYS, k, k + 3)
      k = k + 4
    end
    local extras = type(extra_keys) == 'function' and extra_keys(ARGV[a + 3]) or extra_keys
    if extras and extras > 0 then
      t.extra = {unpack(KEYS, k, k + extras - 1)}
      k = k + extras
    end
    replies[#replies + 1] = transition(t, unpack(ARGV, a + 3, t.first - 1))
    a = t.last + 1
  end
  flush()
  return replies
end

-- The task's fields, or nil if it has finished. A dead letter has the status 'failed'.
local function load(t)
  local f = call('HMGET', t.task, 'status', 'token', 'entry', 'kind', 'key', 'digest', 'submitted',
    'watch', 'cancel', 'failures', 'begun', 'printed')
  if not f[1] then return nil end
  return {
    status = f[1], token = f[2], entry = f[3], kind = f[4], key = f[5] or '', digest = f[6] or '',
    submitted = f[7], watch = f[8], cancel = f[9], failures = tonumber(f[10]) or 0, begun = f[11],
    printed = f[12],
  }
end

-- The task's fields if `token` is that of its running turn: the fence against stale workers.
local function load_owned(t, token)
  local task = load(t)
  if task and task.token == token then return task end
end

local function entry_owner(entry)
  local pending = redis.pcall('XPENDING', ready, GROUP, entry, entry, 1)
  return pending[1] and pending[1][2]
end

local function owns_entry(entry)
  return entry_owner(entry) == caller
end

-- Wraps a transition so that a repeat returns the first outcome. Its extra key is the receipt.
local function once(transition)
  return function(t, ...)
    local outcome = call('GET', t.extra[1])
    if not outcome then
      outcome = transition(t, ...)
      call('SET', t.extra[1], outcome, 'PX', 300000)
    end
    return outcome
  end
end
