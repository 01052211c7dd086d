"""The `agentd import` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agentd.common.options import EnvArgs, History, Wrappers, pairs
from agentd.common.prints import prints_diverted
from agentd.common.terminal import Plugins, Server, Store, open_host, output, say

if TYPE_CHECKING:
    from agentd.common.environments.loading import Source


def _model(metavar: str, help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="For a Stable-Baselines3 model")


def import_agent(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str, typer.Option(help="The new agent's name.")],
    env: Annotated[str | None, _model("ID", "Its environment, as for `harness train`.")] = None,
    normalisation: Annotated[str | None, _model("FILE|none", "Its VecNormalize statistics, as JSON.")] = None,
    env_arg: EnvArgs = None,
    wrapper: Wrappers = None,
    history: History = None,
    server: Server = None,
    store: Store = None,
    plugin: Plugins = None,
) -> None:
    """Make an agent from an exported file, which can learn on, or from a Stable-Baselines3 model, which is frozen."""
    from agentd_client import InvalidInput, LimitExceeded, limits

    if is_onnx(file):
        raise InvalidInput("an ONNX policy cannot be imported; export the agent as FILE.safetensors to move it")
    if file.stat().st_size > limits.FILE_BYTES:
        raise LimitExceeded(f"{file} is past the limit of {limits.FILE_BYTES >> 30} GiB")
    content = file.read_bytes()
    if is_model := content.startswith(b"PK\x03\x04"):
        if env is None:
            raise InvalidInput("a Stable-Baselines3 model needs --env, since its own spaces are pickled")
        from agentd.common.environments.loading import Source

        content = _converted(
            file, Source.named(env, pairs(env_arg, "--env-arg"), None, wrapper, history), normalisation
        )
    elif env or env_arg or wrapper or history or normalisation:
        raise InvalidInput(f"--env and the flags beside it are for a Stable-Baselines3 model, and {file} is not a zip")
    with open_host(server, store) as host:
        agent = host.import_(name, content)
    say(f"imported {agent.name} ({agent.spec.algorithm})", output)
    if is_model and normalisation is None:
        say("note: a model's zip does not record VecNormalize; if it was trained under one, it needs --normalisation")


def is_onnx(file: Path) -> bool:
    return file.suffix.lower() == ".onnx"


def _converted(model: Path, source: "Source", normalisation: str | None) -> bytes:
    """On this side, so that a daemon neither makes an environment nor opens a zip."""
    from agentd import sb3

    with prints_diverted(), source.build() as env:
        spaces = env.observation_space, env.action_space
        name = env.unwrapped.spec.id if env.unwrapped.spec and ":" not in source.name else source.name
    labels = {"env": name} | ({"wrapping": source.wrapping} if source.wrapping else {})
    statistics = normalisation != "none" and normalisation
    return sb3.convert(model, *spaces, normalisation=statistics, labels=labels)
