"""What a host made of a spec, in words: its networks, and how it reads an observation."""

from collections.abc import Iterable

from agentd.algorithms.blueprints import Blueprint
from agentd.common import plugins
from agentd.interop.sb3.policies import ImportedPolicy, encoding_for
from agentd.learners.base import Policy
from agentd.learners.deep_policy import DeepPolicy, assembly_for
from agentd.learners.tabular.learner import States
from agentd.networks.assembly import Assembly
from agentd.networks.encoding import Encoding, Segment
from agentd.networks.heads import Choices
from agentd.networks.layers import Architecture, Stack
from agentd.networks.weights import Template
from agentd_client.layout import Layout

_ROLES = {"q": "Q network", "actor": "actor", "critics": "critic", "value": "state-value network (V in place of Q)"}
_NAMED_PARTS = 6


def describe(policy_type: type[Policy], blueprint: Blueprint) -> dict[str, str]:
    settings = blueprint.settings
    if issubclass(policy_type, ImportedPolicy):
        pictures = "convolutions and a dense layer for each picture, then " * bool(settings.pictures)
        network = _networks(
            (name, members, pictures + _dense(hidden, settings.activation, outputs))
            for name, (hidden, outputs, _, members) in policy_type.shapes(blueprint).items()
        )
        observation = _imported_reading(blueprint)
        observation += "; scaled by any fixed statistics that were imported with the model"
    elif issubclass(policy_type, DeepPolicy):
        assembly = assembly_for(blueprint)
        encoding, networks = assembly.encoding, policy_type.templates(blueprint).items()
        network = _networks((name, members, _assembled(assembly, template)) for name, (template, members) in networks)
        observation = _reading(encoding) + _scaling(encoding, settings.normalise_observations)
    else:
        states, actions = States(blueprint.observation_space).count, Choices.of(blueprint.action_space).count
        network = f"{_count(blueprint.members, 'table')} of {_count(states, 'state')} by {_count(actions, 'action')}"
        choices = sum(part.size for part in Layout(blueprint.observation_space).parts)
        observation = "Each value" if choices == 1 else f"Each combination of its {choices:,} choices"
        observation += " is a state of its own"
    return {"network": f"{network}.", "observation": f"{observation}."}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _networks(networks: Iterable[tuple[str, int, str]]) -> str:
    return "; ".join(f"{_count(members, _ROLES[name])} with {layers}" for name, members, layers in networks)


def _assembled(assembly: Assembly, template: Template) -> str:
    if template.architecture:
        return _layers(template.architecture)
    body = template.prototype.body
    last = _layers(body.architecture) if isinstance(body, Stack) else f"the plug-in network {assembly.network!r}"
    if assembly.encoder not in plugins.ENCODERS.built_in:
        return f"the plug-in encoder {assembly.encoder!r}, then {last}"
    return (
        f"convolutions and a dense layer for each picture, then {last}" if assembly.encoding.kind != "vector" else last
    )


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


def _reading(encoding: Encoding) -> str:
    parts = encoding.parts
    if encoding.frames:
        stack, height, width, depth = encoding.frames
        picture = f"{height}x{width} {encoding.kind} with "
        if len(parts[0].shape) == 3:
            override = " (the `channels` setting overrides this)"
            return f"Read as a {picture}{_count(stack * depth, 'channel')} on the {encoding.channels} axis{override}"
        return f"Read as a {picture}{_count(depth, 'channel')}" + f" in each of {stack} stacked frames" * (stack > 1)
    named = [_part(segment) for segment in encoding.segments[:_NAMED_PARTS]]
    if len(parts) > _NAMED_PARTS:
        named.append(_count(len(parts) - _NAMED_PARTS, "more part"))
    return f"Read as {', '.join(named)}" + f", joined into {encoding.size:,} inputs" * (len(parts) > 1)


def _imported_reading(blueprint: Blueprint) -> str:
    encoding, pictures = encoding_for(blueprint), blueprint.settings.pictures
    encoding.frames = None
    encoding.segments = [
        pictures[index].segment(part) if index in pictures else Segment(part, None)
        for index, part in enumerate(encoding.parts)
    ]
    return _reading(encoding)


def _part(segment: Segment) -> str:
    part = segment.part
    if segment.frames:
        what = f"a {segment.shape[0]}x{segment.shape[1]} {segment.kind} with {_count(segment.shape[2], 'channel')}"
    elif part.is_categorical:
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
