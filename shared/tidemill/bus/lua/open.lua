-- Stores a new namespace's format version and shard count, and returns the stored ones.
-- keys: meta   args: format, shards
if redis.call('EXISTS', KEYS[1]) == 0 then
  redis.call('DEL', KEYS[1])
  redis.call('HSET', KEYS[1], 'format', ARGV[1], 'shards', ARGV[2])
end
return redis.call('HMGET', KEYS[1], 'format', 'shards')
