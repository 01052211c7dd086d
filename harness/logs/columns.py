"""Which of a table's columns play which role."""

import re
import shlex
from collections.abc import Mapping, Sequence

from gymnasium import Space, spaces

from agentd.common.suggestions import nearest
from agentd_client import InvalidInput
from agentd_client.layout import Layout

Columns = dict[str, list[str]]
"""The headings of each role, in the order of use."""

# Each is matched against a heading's `words`. Next observations are found from the observations' names.
_NAMES = {
    "observation": r"(observations?|obs|states?)( .*)?",
    "next_observation": r"(?!)",
    "action": r"(actions?|act)(?! (mask|prob|log ?p))( .*)?",
    "reward": r"(rewards?|rew)(?! (total|sum|cum|to go))( .*)?",
    "cost": r"costs?(?! (total|sum|cum|to go))( .*)?",
    "terminated": r"(is )?(terminated|terminals?|terminations?)",
    "truncated": r"(is )?(truncated|truncations?|time ?outs?)",
    "done": r"(is |episode )?dones?",
    "episode": r"(episodes?|ep|trajectory|traj)( (id|index|idx|number|num|no))?",
    "step": r"(episode )?(time ?)?steps?( (id|index|idx|number|num|no))?",
    "time": r"(time ?stamp|date ?time|date|time)( (utc|local|s|sec|seconds|ms|min|minutes|h|hours))?",
}
ROLES = tuple(_NAMES)
_SINGLE = ("terminated", "truncated", "done", "step")


def words(heading: str) -> str:
    """The same for `obs_temp0`, `ObsTemp[0]` and `OBS temp 0`."""
    return " ".join(re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower()))


def role_of(heading: str) -> str | None:
    name = words(heading)
    if "next" in name.split():
        return None
    return next((role for role, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def parse(items: Sequence[str]) -> Columns:
    """From ROLE=NAME,NAME items. `ROLE=` says that no column has the role."""
    given: Columns = {}
    for item in items:
        word, equals, names = item.partition("=")
        name = words(word)
        role = "next_observation" if name.startswith("next ") and role_of(name[5:]) == "observation" else role_of(name)
        if not (equals and role):
            raise InvalidInput(f"--column takes ROLE=NAME,NAME, not {item!r}; the roles are {', '.join(ROLES)}")
        given.setdefault(role, []).extend(name.strip() for name in names.split(",") if name.strip())
    return given


def assign(headings: Sequence[str], given: Mapping[str, Sequence[str]]) -> Columns:
    """The `given` roles, and the rest by their columns' names."""
    found = {role: _look_up(names, headings) for role, names in given.items()}
    taken = {name for names in found.values() for name in names}
    free = [name for name in headings if name not in taken]
    settled = {*given, *(("reward", "cost") if given.get("reward") or given.get("cost") else ())}
    for role in ROLES:
        if role not in settled:
            found[role] = _by_number([name for name in free if role_of(name) == role])
    found = {role: found[role] for role in ROLES if found.get(role)}
    if "time" in found and "time" not in given:
        found["time"] = _clock(found["time"])
    _require(found, given, headings)
    return found


def following(observations: Sequence[str], headings: Sequence[str]) -> list[str]:
    """The columns such as `next_obs_0` or `temp_next`, if every observation has one."""
    named = {re.sub(r"^next | next\b", "", words(name)): name for name in headings if "next" in words(name).split()}
    found = [named.get(words(name), "") for name in observations]
    return found if all(found) else []


def in_order_of(space: Space, role: str, names: list[str]) -> list[str]:
    """Gymnasium sorts a Dict's keys, so there the file's order says nothing, and the names must."""
    parts = Layout(space).parts
    if not isinstance(space, spaces.Dict) or len(parts) == 1:
        return names
    keys = [words(part.name) for part in parts]
    owners = {
        name: max((key for key in keys if f" {key} " in f" {words(name)} "), key=len, default="") for name in names
    }
    if set(owners.values()) != set(keys):
        raise InvalidInput(
            f"the columns {listed(names)} are not named after the {role}'s parts, {listed([p.name for p in parts])}; "
            f"give them in the parts' order with --column {role}=NAME,NAME"
        )
    return sorted(names, key=lambda name: keys.index(owners[name]))


def listed(names: Sequence[str], most: int = 40) -> str:
    shown = ", ".join(f"{name:.60}" for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _look_up(names: Sequence[str], headings: Sequence[str]) -> list[str]:
    # A heading may itself hold commas.
    whole = [heading for heading in headings if [part.strip() for part in heading.split(",")] == list(names)]
    found = []
    for name in whole[:1] or names:
        alike = [name] if name in headings else [heading for heading in headings if words(heading) == words(name)]
        if len(alike) != 1:
            raise InvalidInput(
                f"it has no column {name!r}; the nearest is {nearest(name, headings)!r}, among {listed(headings)}"
            )
        found += alike
    return found


def _by_number(names: list[str]) -> list[str]:
    """obs_2 comes before obs_10, wherever the file has them."""
    numbered = [re.fullmatch(r"(\D+) (\d{1,9})", words(name)) for name in names]
    places = {name: int(match[2]) for name, match in zip(names, numbered, strict=True) if match}
    stems = {match and match[1] for match in numbered}
    return sorted(names, key=places.__getitem__) if places and len(stems) == 1 else names


def _clock(names: list[str]) -> list[str]:
    """A date and a time of day are read together. Of other columns, one tells the time as well as the next."""
    named = {words(name): name for name in names}
    if named.keys() == {"date", "time"}:
        return [named["date"], named["time"]]
    return [next((name for name in names if words(name) != "date"), names[0])]


def _require(found: Columns, given: Mapping[str, Sequence[str]], headings: Sequence[str]) -> None:
    used = [name for names in found.values() for name in names]
    for name in used:
        if headings.count(name) > 1:
            raise InvalidInput(f"{headings.count(name)} columns are named {name!r}; rename all but one")
    missing = [role for role in ("observation", "action") if role not in found]
    missing += [] if found.keys() & {"reward", "cost"} else ["reward"]
    if missing:
        flags = " ".join(f"--column {role}={'NAME,NAME' if role == 'observation' else 'NAME'}" for role in missing)
        raise InvalidInput(
            f"no column is named as the {' or the '.join(missing)}. Its columns are {listed(headings)}. "
            f"Say which is which with {flags}{' (or cost=NAME, where lower is better)' * ('reward' in missing)}"
        )
    scores = [(role, name) for role in ("reward", "cost") if not given.get(role) for name in found.get(role, ())]
    rivals = [scores, *([(role, name) for name in found.get(role, ())] for role in _SINGLE)]
    for choices in rivals:
        if len(choices) > 1:
            flags = " or ".join(f"--column {shlex.quote(f'{role}={name}')}" for role, name in choices[:5])
            raise InvalidInput(f"{listed([name for _, name in choices])} could each be the one to use; give {flags}")
