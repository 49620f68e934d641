-- Replaces a model call's estimated tokens with what it used, if the call still counts.
-- keys: tokens
-- args: call id, tokens
local estimate = redis.call('HGET', KEYS[1], ARGV[1])
if not estimate then return 0 end
-- Allocates nothing, so the rest runs on a full Redis.
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('HINCRBY', KEYS[1], '', string.format('%d', tonumber(ARGV[2]) - tonumber(estimate)))
return 1
