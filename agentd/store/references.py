"""Agent names, and references to their versions."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from agentd_client import limits
from agentd_client.errors import InvalidInput

Selector = int | Literal["served", "latest", "best"]

# The store makes a folder of each name, so nothing here may mean anything to a file system.
NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9._-]{{0,{limits.NAME_LENGTH - 1}}}")
RESERVED = frozenset({"hopper", "walker2d", "ant", "breakout", "asterix", "pixelcopter"})


def check_name(name: str) -> str:
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise InvalidInput(
            f"{name!r:.80} is not an agent name; use 1 to {limits.NAME_LENGTH} letters, digits, '.', '_' or '-', "
            "starting with a letter or digit"
        )
    return name


class Reference(NamedTuple):
    name: str
    selector: Selector


@lru_cache(maxsize=1024)
def parse(text: str) -> Reference:
    name, at, version = text.partition("@")
    name = name.lower() if check_name(name).lower() in RESERVED else name
    if not at:
        return Reference(name, "served")
    if version == "latest" or version == "best":
        return Reference(name, "latest" if version == "latest" else "best")
    if re.fullmatch(r"[0-9]{1,18}", version):
        return Reference(name, int(version))
    raise InvalidInput(f"{text!r:.80} names no version; write {name}@3, {name}@best or {name}@latest")
