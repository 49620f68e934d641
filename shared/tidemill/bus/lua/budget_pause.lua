-- Holds back all calls to a model. A pause is never shortened.
-- keys: pause
-- args: milliseconds
if redis.call('PTTL', KEYS[1]) >= tonumber(ARGV[1]) then return 0 end
-- Allocates nothing, so the rest runs on a full Redis.
redis.call('DEL', KEYS[1])
redis.call('SET', KEYS[1], 1, 'PX', ARGV[1])
return 1
