"""The commands that care for stored agents."""

import dataclasses
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.cli.importing import is_onnx
from agentd.common.terminal import (
    Json,
    Plugins,
    Server,
    Store,
    number,
    open_host,
    output,
    print_json,
    print_table,
    printable,
    say,
)

if TYPE_CHECKING:
    from agentd_client.records import AgentInfo, AgentSummary

Reference = Annotated[str, typer.Argument(metavar="NAME[@VERSION]")]


def list_agents(server: Server = None, store: Store = None, plugin: Plugins = None, json: Json = False) -> None:
    """List the stored and the shipped agents."""
    with open_host(server, store, "auto") as host:
        agents = host.agents()
    if json:
        return print_json({"agents": [dataclasses.asdict(agent) for agent in agents]})
    rows = [["agent", "algorithm", "env", "steps", "newest", "published", ""], *map(_listed, agents)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # A table would fold names to fit the terminal, and then they could not be copied.
    for row in rows:
        say("  ".join(map("{:{}{}}".format, row, "<<<>>><", widths)).rstrip(), output)
    for agent in agents:
        if agent.damage:
            say(f"{agent.name}: {agent.damage}", output)


def _listed(agent: "AgentSummary") -> list[str]:
    note = "UNSUPPORTED" if agent.unsupported else "DAMAGED" if agent.damage else "shipped" * agent.shipped
    steps = f"{agent.steps:,}" if agent.steps or not agent.damage else "-"
    versions = ("-" if version is None else str(version) for version in (agent.newest, agent.published))
    return [agent.name, agent.algorithm, printable(agent.env), steps, *versions, note]


def show(
    reference: Reference, server: Server = None, store: Store = None, plugin: Plugins = None, json: Json = False
) -> None:
    """Show an agent's spaces, settings and versions."""
    with open_host(server, store) as host:
        info = host.agent(reference).info()
    spec = info.spec
    facts = {
        "algorithm": spec.algorithm,
        "recipe": spec.recipe,
        "seed": spec.seed,
        "observation_space": " ".join(str(spec.observation_space).split()),
        "action_space": " ".join(str(spec.action_space).split()),
    }
    if json:
        document = dataclasses.asdict(dataclasses.replace(info, spec=None))  # type: ignore[arg-type]
        del document["spec"]
        return print_json(document | facts | {"settings": spec.settings, "labels": spec.labels})
    title = f"{info.name}@{'latest' if info.version is None else info.version}"
    if info.version in (None, *(version.number for version in info.versions if not version.damage)):
        title += f", {info.stats.steps:,} steps"
    properties = facts, info.description, spec.labels, dict(sorted(spec.settings.items()))
    print_table(title, ["property", "value"], [row for rows in properties for row in rows.items()])
    rows = []
    for version in info.versions:
        marks = {
            "kept": version.kept,
            "best": version.number == info.best,
            "published": version.number == info.published,
        }
        saved_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(version.saved_at))
        scores = number(version.stats.recent_return), number(version.score)
        notes = ", ".join(mark for mark, applies in marks.items() if applies)
        figures = ("DAMAGED", "", "", "") if version.damage else (saved_at, f"{version.stats.steps:,}", *scores)
        rows.append((version.number, *figures, notes))
    output.print()
    print_table("", [">version", "saved", ">steps", ">training return", ">score", ""], rows)
    for version in info.versions:
        if version.damage:
            say(version.damage, output)


def publish(reference: Reference, server: Server = None, store: Store = None, plugin: Plugins = None) -> None:
    """Make NAME serve this version. NAME@latest makes it follow the learner again."""
    with open_host(server, store) as host:
        _say_served(host.publish(reference))


def _say_served(info: "AgentInfo") -> None:
    served = "its newest weights" if info.published is None else f"version {info.published}"
    say(f"{info.name} now serves {served}", output)


def rollback(name: str, server: Server = None, store: Store = None, plugin: Plugins = None) -> None:
    """Make NAME serve the version that was published before."""
    with open_host(server, store) as host:
        _say_served(host.roll_back(name))


def delete(reference: Reference, server: Server = None, store: Store = None, plugin: Plugins = None) -> None:
    """Delete an agent with all its versions, or one version."""
    with open_host(server, store) as host:
        host.delete(reference)
    say(f"deleted {reference}", output)


def export(
    reference: Reference,
    file: Path,
    force: Annotated[bool, typer.Option("--force", help="Overwrite FILE.")] = False,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
) -> None:
    """Write one version's weights and settings, without the replay, to a file. FILE.onnx gets an ONNX policy."""
    from agentd.common.durable import replace_file
    from agentd_client import InvalidInput

    if file.exists() and not force:
        raise InvalidInput(f"{file} exists; choose another name, or pass --force")
    with open_host(server, store) as host:
        content = host.export_onnx(reference) if is_onnx(file) else host.export(reference)
    try:
        replace_file(file, content)
    except OSError as error:
        raise InvalidInput(f"cannot write {file}: {error.strerror}") from None
    say(f"wrote {reference} to {file}", output)
