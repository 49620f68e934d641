-- Stores a new namespace's format version and shard count, and returns the stored ones
-- and whether it is new.
-- keys: meta   args: format, shards
local made = 1 - redis.call('EXISTS', KEYS[1])
if made == 1 then
  redis.call('DEL', KEYS[1])
  redis.call('HSET', KEYS[1], 'format', ARGV[1], 'shards', ARGV[2])
end
local format, shards = unpack(redis.call('HMGET', KEYS[1], 'format', 'shards'))
return {format, shards, made}
