"""What a host made of a spec, in words: its networks, and how it reads an observation."""

from collections.abc import Iterable

from agentd.learners.actions import Choices
from agentd.learners.base import Blueprint, Policy
from agentd.learners.deep_policy import DeepPolicy
from agentd.learners.encoding import Encoding
from agentd.learners.imported import ImportedPolicy
from agentd.learners.networks import Architecture
from agentd.learners.tabular.learner import States
from agentd_client.layout import Layout, Part

_ROLES = {"q": "Q network", "actor": "actor", "critics": "critic"}
_NAMED_PARTS = 6


def describe(policy_type: type[Policy], blueprint: Blueprint) -> dict[str, str]:
    settings = blueprint.settings
    if issubclass(policy_type, DeepPolicy):
        encoding = Encoding(blueprint.observation_space, settings.channels)
        networks = policy_type.architectures(blueprint, encoding).items()
        network = _networks((name, members, _layers(architecture)) for name, (architecture, members) in networks)
        observation = _reading(encoding, overridable=True) + _scaling(encoding, settings.normalise_observations)
    elif issubclass(policy_type, ImportedPolicy):
        network = _networks(
            (name, members, _dense(widths[1:-1], settings.activation, widths[-1]))
            for name, (widths, members) in policy_type.shapes(blueprint).items()
        )
        observation = _reading(Encoding(blueprint.observation_space, settings.channels), overridable=False)
        observation += "; scaled by any fixed statistics that were imported with the model"
    else:
        states, actions = States(blueprint.observation_space).count, Choices(blueprint.action_space).count
        network = f"{_count(blueprint.members, 'table')} of {_count(states, 'state')} by {_count(actions, 'action')}"
        choices = sum(part.size for part in Layout(blueprint.observation_space).parts)
        observation = "Each value" if choices == 1 else f"Each combination of its {choices:,} choices"
        observation += " is a state of its own"
    return {"network": f"{network}.", "observation": f"{observation}."}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _networks(networks: Iterable[tuple[str, int, str]]) -> str:
    return "; ".join(f"{_count(members, _ROLES[name])} with {layers}" for name, members, layers in networks)


def _layers(architecture: Architecture) -> str:
    convolutions = "".join(
        f"{filters} {size}x{size} filters at stride {stride}, " for filters, size, stride in architecture.convolutions
    )
    activation = "LayerNorm, ReLU" if architecture.layer_norm else "ReLU"
    return convolutions + _dense(architecture.hidden, activation, architecture.outputs)


def _dense(hidden: tuple[int, ...], activation: str, outputs: int) -> str:
    if not hidden:
        return _count(outputs, "linear output")
    layers = "dense layers" if len(hidden) > 1 else "a dense layer"
    return f"{layers} of {', '.join(map(str, hidden))} units ({activation}) and {_count(outputs, 'output')}"


def _reading(encoding: Encoding, overridable: bool) -> str:
    parts = encoding.parts
    if encoding.frames:
        stack, height, width, depth = encoding.frames
        picture = f"{height}x{width} {encoding.kind} with "
        if len(parts[0].shape) == 3:
            override = " (the `channels` setting overrides this)" * overridable
            return f"Read as a {picture}{_count(stack * depth, 'channel')} on the {encoding.channels} axis{override}"
        return f"Read as a {picture}{_count(depth, 'channel')}" + f" in each of {stack} stacked frames" * (stack > 1)
    named = [_part(part) for part in parts[:_NAMED_PARTS]]
    if len(parts) > _NAMED_PARTS:
        named.append(_count(len(parts) - _NAMED_PARTS, "more part"))
    return f"Read as {', '.join(named)}" + f", joined into {encoding.size:,} inputs" * (len(parts) > 1)


def _part(part: Part) -> str:
    if part.is_categorical:
        what = f"{_count(part.size, 'choice')} in {_count(sum(part.counts.ravel().tolist()), 'one-hot input')}"
    else:
        what = _count(part.size, "flag" if part.is_binary else "number")
        what += f" flattened from {'x'.join(map(str, part.shape))}" * (len(part.shape) > 1)
    return f"{what} from {part.name!r:.40}" if part.path else what


def _scaling(encoding: Encoding, standardised: bool) -> str:
    if encoding.is_pixels:
        return "; pixels are divided by 255"
    if not encoding.has_statistics:
        return ""
    return "; numbers are " + ("standardised by their running mean and deviation" if standardised else "not rescaled")
