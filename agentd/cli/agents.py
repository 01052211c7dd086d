"""The commands that care for stored agents."""

import dataclasses
import math
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agentd.cli.importing import is_onnx
from agentd.cli.remembering import agent_folders, recall
from agentd.common.terminal import (
    Json,
    Plugins,
    Server,
    Store,
    chosen_server,
    number,
    open_host,
    output,
    print_json,
    print_table,
    printable,
    say,
)

if TYPE_CHECKING:
    from agentd_client.records import AgentInfo

Document = dict[str, Any]
Reference = Annotated[str, typer.Argument(metavar="NAME[@VERSION]")]


def list_agents(server: Server = None, store: Store = None, plugin: Plugins = None, json: Json = False) -> None:
    """List the stored and the shipped agents."""
    if chosen_server(server, store):
        with open_host(server, store) as host:
            agents = [dataclasses.asdict(agent) for agent in host.agents()]
    else:
        root, folders = agent_folders(store)
        agents = list(filter(None, recall(f"list {root}", folders, partial(_summaries, root)).values()))
    if json:
        return print_json({"agents": agents})
    rows = [["agent", "algorithm", "env", "steps", "newest", "published", ""], *map(_listed, agents)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    # A table would fold names to fit the terminal, and then they could not be copied.
    lines = ["  ".join(map("{:{}{}}".format, row, "<<<>>><", widths)).rstrip() for row in rows]
    lines += [f"{agent['name']}: {agent['damage']}" for agent in agents if agent["damage"]]
    print(*map(printable, lines), sep="\n")


def _summaries(root: Path, names: list[str]) -> dict[str, Document | None]:
    from agentd.hosting.registry import Registry

    with closing(Registry(root, device="auto", read_only=True, save_every=math.inf)) as registry:
        return {name: dataclasses.asdict(found) if (found := registry.summary(name)) else None for name in names}


def _listed(agent: Document) -> list[str]:
    note = "UNSUPPORTED" if agent["unsupported"] else "DAMAGED" if agent["damage"] else "shipped" * agent["shipped"]
    steps = f"{agent['steps']:,}" if agent["steps"] or not agent["damage"] else "-"
    versions = ("-" if version is None else str(version) for version in (agent["newest"], agent["published"]))
    return [agent["name"], agent["algorithm"], printable(agent["env"]), steps, *versions, note]


def show(
    reference: Reference, server: Server = None, store: Store = None, plugin: Plugins = None, json: Json = False
) -> None:
    """Show an agent's spaces, settings and versions."""
    name, describe = reference.partition("@")[0], partial(_described, reference, server, store)
    root, folders = agent_folders(store)
    if chosen_server(server, store) or name not in folders:
        info = describe()
    else:
        info = recall(f"show {root} {reference}", {name: folders[name]}, lambda _: {name: describe()})[name]
    if json:
        return print_json(info)
    versions = info["versions"]
    title = f"{info['name']}@{'latest' if info['version'] is None else info['version']}"
    if info["version"] in (None, *(version["number"] for version in versions if not version["damage"])):
        title += f", {info['stats']['steps']:,} steps"
    facts = {fact: info[fact] for fact in ("algorithm", "recipe", "seed", "observation_space", "action_space")}
    properties = facts, info["description"], info["labels"], dict(sorted(info["settings"].items()))
    print_table(title, ["property", "value"], [row for rows in properties for row in rows.items()])
    output.print()
    columns = [">version", "saved", ">steps", ">training return", ">score", ""]
    print_table("", columns, [_version_row(version, info) for version in versions])
    for version in versions:
        if version["damage"]:
            say(version["damage"], output)


def _described(reference: str, server: str | None, store: Path | None) -> Document:
    with open_host(server, store) as host:
        info = host.agent(reference).info()
    document = dataclasses.asdict(dataclasses.replace(info, spec=None))  # type: ignore[arg-type]
    del document["spec"]
    spec = vars(info.spec)
    return document | spec | {name: " ".join(str(spec[name]).split()) for name in ("observation_space", "action_space")}


def _version_row(version: Document, info: Document) -> list[object]:
    marks = {"kept": version["kept"]} | {mark: version["number"] == info[mark] for mark in ("best", "published")}
    saved_at, stats = time.strftime("%Y-%m-%d %H:%M", time.localtime(version["saved_at"])), version["stats"]
    figures = saved_at, f"{stats['steps']:,}", number(stats["recent_return"]), number(version["score"])
    notes = ", ".join(mark for mark, applies in marks.items() if applies)
    return [version["number"], *(("DAMAGED", "", "", "") if version["damage"] else figures), notes]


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
