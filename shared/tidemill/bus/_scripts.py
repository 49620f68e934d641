"""Loads the Lua scripts. A line `-- include: a b` pulls in lua/include/a.lua and b.lua, once."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

_INCLUDE = re.compile(r"^-- include: (.+)$", re.MULTILINE)
_COMMENT = re.compile(r"^\s*--.*\n", re.MULTILINE)


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def load_script(name: str) -> Script:
    source = _COMMENT.sub("", _expand(name, set())).encode()
    return Script(source, sha1(source, usedforsecurity=False).hexdigest().encode())


def _expand(path: str, included: set[str]) -> str:
    if path in included:
        return ""
    included.add(path)
    text = files("tidemill.bus").joinpath(f"lua/{path}.lua").read_text("utf-8")
    return _INCLUDE.sub(
        lambda line: "".join(_expand(f"include/{name}", included) for name in line[1].split()), text
    )
