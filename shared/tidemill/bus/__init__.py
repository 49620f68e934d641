"""Key names, connections and Lua scripts: the only code that talks to Redis. All of it is internal."""

__all__: list[str] = []
