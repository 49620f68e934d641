-- Reads the answer to a request that was last given a perfect score.
-- args: scope .. request
-- returns: the record, or false
-- include: pool
local line = call('ZREVRANGEBYLEX', perfect, '(' .. ARGV[1] .. '~', '(' .. ARGV[1], 'LIMIT', 0, 1)[1]
return line and call('HGET', records, line:sub(57)) or false
