-- Replaces an experience's record with one that has a new score, unless it changed since it was read.
-- args: id, the record as read, the new record, score
-- returns: 1 if the new record is stored, else 0
-- include: pool
local id, read, record = ARGV[1], ARGV[2], ARGV[3]

local current = call('HGET', records, id)
if current == record then return 1 end
if current ~= read then return 0 end

local entry, text = entry_of(id), call('HGET', texts, id)
unlink(id, entry)
entry.score = ARGV[4]
link(id, entry, record, text)
return 1
