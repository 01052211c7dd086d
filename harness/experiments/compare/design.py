"""What a comparison is to run, from a TOML file, from flags, or from both."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError

from agentd.common.options import LONGEST_HISTORY
from agentd.common.values import count
from agentd_client import InvalidInput, LimitExceeded
from harness.envs.task import Task

MOST_RUNS = 10_000
_FILE_BYTES = 2**20


def _entries(value: Any) -> Any:
    """Accepts "a,b" for a list, and a bare name for a table with only that."""
    items = [name for name in value.split(",") if name.strip()] if isinstance(value, str) else value
    return [{"name": item} if isinstance(item, str) else item for item in items] if isinstance(items, list) else items


def _choices(value: Any) -> Any:
    if isinstance(value, str):
        if re.search(r"\d,0\d", value):
            raise ValueError("commas separate a sweep's values; write a count as 100000 or 100k")
        return [word.strip() for word in value.split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


Count = Annotated[int, BeforeValidator(lambda value: count(value, least=1))]
Name = Annotated[str, Field(min_length=1)]
WrapperList = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
HistoryLength = Annotated[Count, Field(le=LONGEST_HISTORY)]
Sweep = dict[str, Annotated[list[JsonValue], BeforeValidator(_choices), Field(min_length=1)]]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True)


class EnvEntry(_Strict):
    """What is given here outranks the design's own."""

    name: Name
    env_args: dict[str, JsonValue] = {}
    wrapper: WrapperList | None = None
    history: HistoryLength | None = None
    max_steps: Count | None = None
    steps: Count | None = None


class AlgoEntry(_Strict):
    """What is given here outranks the design's own."""

    name: Name
    recipe: str | None = None
    settings: dict[str, JsonValue] = {}
    sweep: Sweep = {}


class Design(_Strict):
    """The keys are the flags of `harness compare`."""

    env: Annotated[list[EnvEntry], BeforeValidator(_entries), Field(min_length=1)]
    algo: Annotated[list[AlgoEntry], BeforeValidator(_entries), Field(min_length=1)]
    seeds: Annotated[Count, Field(le=1_000)] = 5
    first_seed: int = Field(0, ge=0, le=10**12)
    steps: Count | None = None
    recipe: str = "tuned"
    settings: dict[str, JsonValue] = {}
    sweep: Sweep = {}
    env_args: dict[str, JsonValue] = {}
    wrapper: WrapperList = []
    history: HistoryLength = 1
    max_steps: Count | None = None
    envs: Count | None = None
    episodes: Annotated[Count, Field(le=1_000_000)] = 10
    eval_every: Count | None = None
    eval_episodes: int = Field(5, ge=0, le=1_000_000)


def read(file: Path | None, flags: dict[str, Any]) -> Design:
    """A flag outranks the file. In a table such as `settings`, it does so key by key."""
    given = _load(file) if file else {}
    for key, value in flags.items():
        if value is not None and value != {}:
            value = _with_lists(value)
            given[key] = given[key] | value if isinstance(value, dict) and isinstance(given.get(key), dict) else value
    try:
        design = Design.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(_explain(error, file)) from None
    if file and not flags.get("env"):
        for entry in design.env:
            entry.name = _beside(file, entry.name)
            entry.wrapper = entry.wrapper and [_beside(file, text) for text in entry.wrapper]
    if file and not flags.get("wrapper"):
        design.wrapper = [_beside(file, text) for text in design.wrapper]
    return design


def _beside(file: Path, name: str) -> str:
    """A file.py that the TOML file names is relative to it."""
    if not Task(name.partition("=")[0]).is_file:
        return name
    path, _, rest = name.partition(".py:")
    return f"{file.parent / Path(path).expanduser()}.py:{rest}"


def _with_lists(value: Any) -> Any:
    """Flags give 64,64 as a tuple."""
    if isinstance(value, dict):
        return {key: _with_lists(item) for key, item in value.items()}
    return [_with_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _load(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as opened:
            content = opened.read(_FILE_BYTES + 1)
        if len(content) > _FILE_BYTES:
            raise LimitExceeded(f"{file} is over the limit of {_FILE_BYTES >> 20} MiB")
        text = content.decode("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{file} is not valid TOML: {error}{_line_of(error, text)}") from None


def _line_of(error: Exception, text: str) -> str:
    """Spelled out, since the fault may be invisible: a pasted no-break space, or a lone carriage return."""
    place = re.search(r"at line (\d+), column (\d+)", str(error))
    if not place:
        return ""
    line, start = text.split("\n")[int(place[1]) - 1], max(0, int(place[2]) - 40)
    return f", near {line[start : start + 80]!r}"


def _explain(error: ValidationError, file: Path | None) -> str:
    # A misspelt key also makes the right one missing, and the spelling is the cause.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    place = problem["loc"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place[:4]).lstrip(".")
    if problem["type"] == "missing" and len(place) == 1:
        return f"say what to compare: give --{key}, or `{key}` in a TOML file"
    if problem["type"] == "extra_forbidden":
        table = Design if len(place) == 1 else EnvEntry if place[0] == "env" else AlgoEntry
        nearest = difflib.get_close_matches(str(place[-1])[:64].lower(), table.model_fields, n=1)
        advice = f"did you mean {nearest[0]}?" if nearest else f"the keys are {', '.join(table.model_fields)}"
        return f"{file}: unknown key {key:.80}; {advice}"
    reason = problem["msg"].removeprefix("Value error, ")
    return f"{f'{file}: ' if file else ''}{key:.80}={problem['input']!r:.80} is not valid: {reason:.200}"
