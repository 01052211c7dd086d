"""From a design to its cells. Every one is tried out here, so that a mistake is refused before any run starts."""

import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agentd.common import plugins
from agentd.common.terminal import open_host
from agentd_client import Host, InvalidInput, LimitExceeded, limits
from harness.envs.task import Task
from harness.experiments.compare.design import MOST_RUNS, AlgoEntry, Design, EnvEntry
from harness.experiments.compare.records import Cell, Comparison, Setup
from harness.files import digest
from harness.running import training


class _Variant(NamedTuple):
    label: str
    algorithm: str
    recipe: str
    settings: dict[str, Any]


def plan(design: Design, device: str, runs_here: bool) -> Comparison:
    if design.envs and design.envs > limits.LANES:
        raise LimitExceeded(f"--envs may be at most {limits.LANES:,}")
    if both := design.settings.keys() & design.sweep.keys():
        raise InvalidInput(f"{min(both)} is both set and swept; choose one")
    with tempfile.TemporaryDirectory() as store, open_host(None, Path(store), device if runs_here else "cpu") as host:
        variants = _variants(design, host)
        cells = [cell for entry in design.env for cell in _cells(design, entry, variants, device, host)]
    first: dict[object, Cell] = {}
    for cell in cells:
        for key in (digest(cell.setup.model_dump()), (cell.env, cell.algo)):
            if (twin := first.setdefault(key, cell)) is not cell:
                raise InvalidInput(f"{cell.algo} on {cell.env} is the same as {twin.algo} on {twin.env}; list it once")
    return Comparison(cells=cells, seeds=list(range(design.first_seed, design.first_seed + design.seeds)))


def sources_of(task: Task) -> dict[str, str]:
    """The text, byte for byte, of each file.py that makes or wraps the environment, by what names it."""
    paths = {name: file_in(name) for name in (task.name, *task.wrappers) if ".py:" in name}
    return {name: path.read_bytes().decode("latin-1") for name, path in paths.items() if path.is_file()}


def plugin_sources() -> dict[str, str | None]:
    """The same for each plug-in, or None for a module."""
    paths = {name: Path(name).expanduser() for name in plugins.sources()}
    return {name: path.read_bytes().decode("latin-1") if name.endswith(".py") else None for name, path in paths.items()}


def file_in(name: str) -> Path:
    return Path(name.partition(".py:")[0] + ".py").expanduser()


def _variants(design: Design, host: Host) -> list[_Variant]:
    """The design's own settings and sweeps reach each algorithm that has them."""
    known = {row.name: {setting.name for setting in row.settings} for row in host.algorithms()}
    shared = design.settings.keys() | design.sweep.keys()
    # One that no algorithm has goes to them all, to be refused with the host's advice.
    strays = shared.difference(*(known.get(entry.name.lower(), ()) for entry in design.algo))
    variants: list[_Variant] = []
    for entry in design.algo:
        if both := entry.settings.keys() & entry.sweep.keys():
            raise InvalidInput(f"{min(both)} is both set and swept for {entry.name}; choose one")
        takes = (known.get(entry.name.lower(), set()) | strays) - entry.settings.keys()
        sweep = {key: values for key, values in design.sweep.items() if key in takes} | entry.sweep
        if (len(variants) + math.prod(map(len, sweep.values()))) * len(design.env) * design.seeds > MOST_RUNS:
            raise LimitExceeded(f"a comparison may have at most {MOST_RUNS:,} runs")
        common = {key: value for key, value in design.settings.items() if key in takes}
        for values in itertools.product(*sweep.values()):
            own = entry.settings | dict(zip(sweep, values, strict=True))
            variants.append(_Variant(_algo_label(entry, own), entry.name, entry.recipe or design.recipe, common | own))
    return variants


def _cells(design: Design, entry: EnvEntry, variants: Sequence[_Variant], device: str, host: Host) -> Iterator[Cell]:
    task = Task.named(
        entry.name,
        design.env_args | entry.env_args,
        entry.max_steps or design.max_steps,
        design.wrapper if entry.wrapper is None else entry.wrapper,
        entry.history or design.history,
    )
    own = entry.env_args | entry.model_dump(include={"wrapper", "history", "max_steps", "steps"}, exclude_none=True)
    with task.instances(1) as (env,):
        sources = sources_of(task)
        content = env.identity or sources.get(task.name)
        if wrapper_files := [sources[wrapper] for wrapper in task.wrappers if wrapper in sources]:
            content = digest([content, *wrapper_files])
        for variant in variants:
            wanted = training.Plan(
                task,
                algorithm=variant.algorithm,
                recipe=variant.recipe,
                settings=variant.settings,
                steps=entry.steps or design.steps,
            )
            try:
                spec = training.create(host, wanted, "trial", env).spec
            except (InvalidInput, LimitExceeded) as error:
                raise type(error)(f"{variant.label} on {task.name}: {error}") from None
            host.delete("trial")
            # So that runs of an earlier form of a plug-in are never taken for this one's.
            code = [*filter(None, plugin_sources().values())] * plugins.is_used_by(spec.algorithm, spec.settings)
            setup = Setup(
                env=task.label,
                env_args=task.recorded,
                env_digest=digest([content, *code]) if code else content and digest(content),
                max_steps=task.max_steps,
                algorithm=spec.algorithm,
                recipe=spec.recipe,
                settings=spec.settings,
                steps=wanted.first_goal,
                device=device,
                **design.model_dump(include={"envs", "episodes", "eval_every", "eval_episodes"}),
            )
            yield Cell(env=_label(task.label, own), algo=variant.label, setup=setup)


def _algo_label(entry: AlgoEntry, settings: dict[str, Any]) -> str:
    return _label(entry.name.lower(), ({"recipe": entry.recipe} if entry.recipe else {}) | settings)


def _label(name: str, own: dict[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value!r}".replace(", ", ",").replace("'", "") for key, value in own.items())])
