"""The `agentd import` command."""

from pathlib import Path
from typing import Annotated

import typer

from agentd.terminal import Server, Store, open_host, output, say


def _model(metavar: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="For a Stable-Baselines3 model")


def import_agent(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str, typer.Option(help="The new agent's name.")],
    env: Annotated[str | None, _model("ID", "Its environment: a Gymnasium id, module:Id or file.py:factory.")] = None,
    normalisation: Annotated[str | None, _model("FILE|none", "Its VecNormalize statistics, as JSON.")] = None,
    server: Server = None,
    store: Store = None,
) -> None:
    """Make an agent from an exported file, which can learn on, or from a Stable-Baselines3 model, which is frozen."""
    from agentd_client import InvalidInput, LimitExceeded, limits

    if is_onnx(file):
        raise InvalidInput("an ONNX policy cannot be imported; export the agent as FILE.safetensors to move it")
    if file.stat().st_size > limits.FILE_BYTES:
        raise LimitExceeded(f"{file} is past the limit of {limits.FILE_BYTES >> 30} GiB")
    content = file.read_bytes()
    if is_model := content.startswith(b"PK\x03\x04"):
        content = _converted(file, env, normalisation)
    elif env or normalisation:
        raise InvalidInput(f"--env and --normalisation are for a Stable-Baselines3 model, and {file} is not a zip")
    with open_host(server, store) as host:
        agent = host.import_(name, content)
    say(f"imported {agent.name} ({agent.spec.algorithm})", output)
    if is_model and normalisation is None:
        say("note: a model's zip does not record VecNormalize; if it was trained under one, it needs --normalisation")


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def _converted(model: Path, env: str | None, normalisation: str | None) -> bytes:
    """On this side, so that a daemon neither makes an environment nor opens a zip."""
    from agentd_client import InvalidInput

    if env is None:
        raise InvalidInput("a Stable-Baselines3 model needs --env, since its own spaces are pickled")

    from agentd import environments, sb3

    label, *spaces = environments.describe(env)
    statistics = normalisation != "none" and normalisation
    return sb3.convert(model, *spaces, normalisation=statistics, labels={"env": label})
