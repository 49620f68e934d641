-- Stores experiences, then drops the lowest-scored while the pool is over its bounds.
-- args: max size, max bytes ('' keeps the stored bound), their defaults, 1 to overwrite, then for
--       each experience id, scope, request, answer, score ('' for none), record, text
-- returns: {'conflict', id} with nothing written, or {'ok', stored, dropped}
-- include: pool
local FIRST, WIDTH = 6, 7

local scopes = {}
for at = FIRST, #ARGV, WIDTH do
  local id, scope = ARGV[at], ARGV[at + 1]
  local old = entry_of(id)
  if (old and old.scope or scopes[id] or scope) ~= scope then return {'conflict', id} end
  scopes[id] = scope
end

local function bound(name, given, default)
  if given ~= '' then call('HSET', meta, name, given) end
  return tonumber(call('HGET', meta, name) or default)
end
local max_size, max_bytes = bound('max_size', ARGV[1], ARGV[3]), bound('max_bytes', ARGV[2], ARGV[4])

local stored, dropped = 0, 0
for at = FIRST, #ARGV, WIDTH do
  local id = ARGV[at]
  local new = {scope = ARGV[at + 1], request = ARGV[at + 2], answer = ARGV[at + 3], score = ARGV[at + 4]}
  local old = entry_of(id)
  local repeated = old and old.request == new.request and old.answer == new.answer
  -- A repeat may bring the first score. Only an overwrite changes one, and nothing removes one.
  local wanted = not repeated or (old.score == '' and new.score ~= '')
  if not wanted and ARGV[5] == '1' and (old.score == '' or new.score ~= '') then
    wanted = call('HGET', records, id) ~= ARGV[at + 5]
  end
  if wanted then
    if old then unlink(id, old) end
    link(id, new, ARGV[at + 5], ARGV[at + 6])
    stored = stored + 1
  end
end

-- A bound that was lowered a long way is reached over several calls, so that none holds Redis up.
while dropped < stored + 1000
  and (call('HLEN', entries) > max_size or (tonumber(call('HGET', meta, 'bytes')) or 0) > max_bytes) do
  local id = call('ZRANGE', ranks, 0, 0)[1]:sub(17)
  remove(id, entry_of(id))
  dropped = dropped + 1
end
return {'ok', stored, dropped}
