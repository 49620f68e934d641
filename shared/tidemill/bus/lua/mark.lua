-- A write for WAIT to wait on, which a full Redis also takes.
-- keys: synced
redis.call('DEL', KEYS[1])
return redis.call('SET', KEYS[1], 1, 'PX', 60000)
