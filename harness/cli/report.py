"""`harness report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from agentd.common.terminal import Json, output, print_json, say


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The --out of `harness compare` or `harness train`.")],
    json: Json = False,
) -> None:
    """Write DIR/report: one HTML page, with its figures as images and its numbers as CSV."""
    from agentd_client import NotFound
    from harness.experiments.compare import records, summary
    from harness.report import comparison, content, single_run
    from harness.running import recording

    folder = folder.expanduser()
    about: dict[str, Any]
    if (folder / records.COMPARISON).exists():
        found = summary.summarise(folder)
        title, about = "Comparison", found.describe()
        sections, sheets = comparison.sections(found), comparison.sheets(found)
    elif (folder / recording.RUN).exists():
        run = recording.read(folder)
        title, about = "Training run", {}
        sections = single_run.sections(run)
        sheets = {recording.PROGRESS: run.progress, recording.EVALUATIONS: run.evaluations}
    else:
        raise NotFound(f"{folder} has no results; give the --out folder of `harness compare` or `harness train`")

    from harness.report import page

    written = page.write(folder / "report", title, sections, sheets)
    if json:
        return print_json({"page": str(written[0]), "files": list(map(str, written)), **about})
    content.print_sections(sections)
    say(f"Wrote {written[0]}, with its figures and numbers beside it.", output)
