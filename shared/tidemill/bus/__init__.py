"""Key names, connections and Lua scripts: the only code that talks to Redis. All internal."""

__all__: list[str] = []
