-- Pauses or resumes a lane, and has its workers look at once.
-- args: '1' to pause, and any task id of the shard
-- include: lane
local paused, any_id = unpack(ARGV, OWN_ARGS)
run_even_if_full()
if paused == '1' then call('HSET', stats, 'paused', 1) else call('HDEL', stats, 'paused') end
notify('timers', 't', any_id, '0 ' .. agent)
flush()
return 1
