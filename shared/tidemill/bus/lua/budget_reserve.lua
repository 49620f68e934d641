-- Counts a model call against a budget, unless the window is full or the model is paused.
-- keys: pause, calls (call ids by expiry), tokens (by call id, and their sum under '')
-- args: call id, tokens, most calls, most tokens (0 for no limit), window in milliseconds
-- returns: 0 if the call is counted, else the milliseconds to wait
local call = redis.call
local pause, calls, tokens = KEYS[1], KEYS[2], KEYS[3]
local id, wanted = ARGV[1], tonumber(ARGV[2])
local max_calls, max_tokens, window = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])

if call('ZSCORE', calls, id) then return 0 end
local paused = call('PTTL', pause)
if paused > 0 then return paused end
if max_calls == 0 and max_tokens == 0 then return 0 end

local time = call('TIME')
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
local now_text = string.format('%d', now)
-- Allocates nothing, so the rest runs on a full Redis, which turns must be able to drain.
call('HDEL', tokens, id)
local used = tonumber(call('HGET', tokens, '')) or 0
for _, old in ipairs(call('ZRANGEBYSCORE', calls, '-inf', now_text)) do
  used = used - (tonumber(call('HGET', tokens, old)) or 0)
  call('HDEL', tokens, old)
end
call('ZREMRANGEBYSCORE', calls, '-inf', now_text)

local count = call('ZCARD', calls)
if count == 0 then used = 0 end
local full = max_calls > 0 and count >= max_calls
if full or (max_tokens > 0 and used > 0 and used + wanted > max_tokens) then
  call('HSET', tokens, '', string.format('%d', used))
  call('PEXPIRE', tokens, ARGV[5])
  return tonumber(call('ZRANGE', calls, 0, 0, 'WITHSCORES')[2]) - now
end
call('ZADD', calls, string.format('%d', now + window), id)
call('HSET', tokens, id, ARGV[2], '', string.format('%d', used + wanted))
call('PEXPIRE', calls, ARGV[5])
call('PEXPIRE', tokens, ARGV[5])
return 0
