-- The live workers. Given a worker, first records it for `ttl` ms, or with a ttl of 0 removes it.
-- keys: workers   args: none; or name, ttl, description
-- returns: each worker's description
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
if ARGV[1] then
  redis.call('HDEL', KEYS[1], ARGV[1])
  if ARGV[2] ~= '0' then
    redis.call('HSET', KEYS[1], ARGV[1], string.format('%.0f ', now + ARGV[2]) .. ARGV[3])
    if redis.call('PTTL', KEYS[1]) < tonumber(ARGV[2]) then redis.call('PEXPIRE', KEYS[1], ARGV[2]) end
  end
end
local live, fields = {}, redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do
  local expiry, description = string.match(fields[i + 1], '(%d+) (.*)')
  if tonumber(expiry) <= now then
    if ARGV[1] then redis.call('HDEL', KEYS[1], fields[i]) end
  elseif not ARGV[1] then
    live[#live + 1] = description
  end
end
return live
