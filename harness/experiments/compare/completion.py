"""Running what a comparison's folder still lacks."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from agentd.common.machine import cores
from agentd.common.terminal import number, say
from harness.envs.seeding import unseeded_note
from harness.experiments.compare import cluster, local, planning, records
from harness.experiments.compare.design import Design
from harness.experiments.compare.job import UNSEEDED, Job

Counting = Callable[[str, int], contextlib.AbstractContextManager[Callable[[], None]]]


def complete(
    design: Design, folder: Path, workers: int | None, ray: str | None, device: str, counting: Counting
) -> None:
    """Failed runs are tried again. An unfinished one starts over, so that no result depends on an interruption."""
    records.check(folder)
    if ray is not None:
        cluster.check(ray, device)
    comparison = planning.plan(design, device, runs_here=ray is None)
    sources = {cell.env: planning.sources_of(cell.setup.task) for cell in comparison.cells}
    plugins = planning.plugin_sources()
    jobs = [
        Job(cell, seed, sources[cell.env], plugins)
        for cell, seed in comparison.runs
        if (result := records.result_in(folder / cell.place(seed))) is None or result.error
    ]
    if ray is not None and jobs:
        cluster.connect(ray)
    total = len(comparison.runs)
    with records.claim(folder, comparison) as scratch:
        if not jobs:
            return say(f"All {total:,} runs are already in {folder}.")
        if ray is None:
            workers = min(len(jobs), workers or cores())
            shared_device = device if device.startswith("cuda") and workers > 1 else None
            ending, where = local.run(jobs, workers, scratch, shared_device), f"{workers} at a time"
        else:
            ending, where = cluster.run(jobs, workers, device), "on Ray"
        say(f"Running {len(jobs):,} of {total:,} runs, {where}. After Ctrl-C, the same command resumes.")
        unseeded = set()
        with contextlib.closing(ending), counting("Comparing", len(jobs)) as advance:
            for done, (job, made) in enumerate(ending, total - len(jobs) + 1):
                if made.pop(UNSEEDED, None) is not None:
                    unseeded.add(job.cell.setup.env)
                records.keep(folder / job.cell.place(job.seed), made)
                result = records.Result.model_validate_json(made[records.RESULT])
                news = f"failed: {result.error}" if result.error else number(result.score)
                say(f"{done}/{total} {job.cell.algo} on {job.cell.env}, seed {job.seed}: {news}")
                advance()
        for env in sorted(unseeded):
            say(unseeded_note(env))
