"""Each kind of policy as one module, from the environment's observations to its actions."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agentd.interop.onnx.tracing import Port, Skeleton, export
from agentd.interop.sb3.policies import StateValuePolicy
from agentd.learners.actor_critic_policy import ActorCriticPolicy
from agentd.learners.anchors import supported
from agentd.learners.base import Exploration, Policy
from agentd.learners.deep_policy import DeepPolicy, averaged
from agentd.learners.tabular.learner import TablePolicy
from agentd.networks import gaussian
from agentd.networks.heads import Choices
from agentd.networks.weights import Weights
from agentd.targets import legal
from agentd_client.layout import FLOAT32_MAX, ActionLayout, Layout, Part


def to_onnx(policy: Policy, observations: Layout, actions: ActionLayout, metadata: Mapping[str, str]) -> bytes:
    reports = []
    if actions.choices:
        name = "logits" if isinstance(policy, StateValuePolicy) else "q_values"
        reports.append(Port(name, np.dtype(np.float32), (actions.choices,)))
    with torch.inference_mode(False):
        module = (_FixedTable if isinstance(policy, TablePolicy) else _Networks)(policy, observations, actions)
        return export(module, *module.ports(reports), metadata)


class LocalModels:
    """One agent's models for local streams. Each form is traced once, and then only has its numbers filled in."""

    def __init__(self, observations: Layout, actions: ActionLayout) -> None:
        self._observations, self._actions = observations, actions
        self._skeletons: dict[tuple[object, ...], Skeleton] = {}

    @torch.inference_mode(False)
    def make(self, policy: Policy, exploration: Exploration | None) -> bytes:
        kind: Any = _Table if isinstance(policy, TablePolicy) else _Networks
        numbers = kind.numbers(policy, exploration)
        form = isinstance(policy, ActorCriticPolicy) and policy.sets_own_noise, *numbers
        if form not in self._skeletons:
            module = kind(policy, self._observations, self._actions, exploration, is_local=True)
            self._skeletons[form] = Skeleton(module, *module.ports([]))
        return self._skeletons[form].filled(numbers)


def _port(role: str, part: Part) -> Port:
    return Port(f"{role}/{part.name}" if part.path else role, part.dtype, part.shape)


def _example(part: Part, is_alone: bool) -> Tensor:
    """Two rows. As in a host, a wide observation keeps its precision until it has been centred."""
    dtype: Any = np.int64 if part.is_categorical else np.result_type(np.float32, part.dtype) if is_alone else np.float32
    return torch.from_numpy(np.stack([part.starts] * 2).astype(dtype))


class _Decision(NamedTuple):
    picks: Tensor | None = None
    """[rows, branches]."""
    controls: Tensor | None = None
    is_scaled: bool = True
    """Whether the controls are in [-1, 1], or already in the environment's units."""
    chance: Any = None
    """That a random choice takes the place of each pick."""

    def parts(self, actions: ActionLayout) -> Iterator[Tensor]:
        """What a host's `to_environment` gives, for each part, and without float64 where that part needs none."""
        parts = actions.layout.parts
        columns = {}
        for is_box, numbers in ((True, self.controls), (False, self._digits(actions))):
            if numbers is not None:
                columns[is_box] = iter(numbers.split([part.size for part in parts if part.is_box == is_box], 1))
        for part in parts:
            own = next(columns[part.is_box])
            yield (self._bounded(own, part) if part.is_box else own).reshape(-1, *part.shape)

    def _digits(self, actions: ActionLayout) -> Tensor | None:
        if self.picks is None or actions.discrete is None:
            return None
        if actions.is_branched:
            return self.picks + torch.from_numpy(actions.discrete.starts.ravel())
        every = Choices(actions.discrete).to_environment(np.arange(actions.choices))
        return torch.from_numpy(every.reshape(actions.choices, -1).astype(np.int64))[self.picks[:, 0]]

    def _bounded(self, controls: Tensor, part: Part) -> Tensor:
        dtype = np.result_type(np.float32, part.dtype)
        low, high = (torch.from_numpy(bound.astype(dtype).ravel()) for bound in part.bounds)
        centre, radius = low / 2 + high / 2, high / 2 - low / 2
        controls = controls.to(low.dtype)
        controls = (centre + radius * controls if self.is_scaled else controls).clamp(low, high)
        return controls if part.dtype.kind == "f" else controls.round()


class _Acting(nn.Module):
    """Takes each part of the observation and then, for a local stream, the mask and the draws that it needs."""

    def __init__(
        self,
        policy: Any,
        observations: Layout,
        actions: ActionLayout,
        exploration: Exploration | None = None,
        is_local: bool = False,
    ) -> None:
        super().__init__()
        self._policy, self._parts, self._actions, self._is_local = policy, observations.parts, actions, is_local
        self._branches = [actions.choices] * bool(actions.choices)
        if actions.discrete and actions.is_branched:
            self._branches = actions.discrete.counts.ravel().tolist()
        controls = actions.controls.size if actions.controls else 0
        self._draws = {"choices": actions.choices, "coins": len(self._branches), "radii": controls, "angles": controls}
        self._extras = []
        if is_local and actions.choices:
            self._extras.append(Port("mask", np.dtype(bool), (actions.choices,)))
        if exploration:
            self._extras.append(Port("draws", np.dtype(np.float32), (sum(self._draws.values()),)))
        self._hold(self.numbers(policy, exploration))

    @staticmethod
    def numbers(policy: Any, exploration: Exploration | None) -> dict[str, np.ndarray]:
        """All that learning moves, named as in the module's state."""
        raise NotImplementedError

    def decide(self, observations: list[Tensor], mask: Any, draws: dict[str, Tensor]) -> tuple[_Decision, Any]:
        """The action, and the score of each choice."""
        raise NotImplementedError

    def ports(self, reports: list[Port]) -> tuple[list[Tensor], list[Port], list[Port]]:
        """Examples of the inputs, the inputs, and the outputs."""
        examples = [_example(part, is_alone=len(self._parts) == 1) for part in self._parts]
        examples += [torch.from_numpy(np.zeros((2, *port.shape), port.dtype)) for port in self._extras]
        inputs = [_port("observation", part) for part in self._parts] + self._extras
        return examples, inputs, [_port("action", part) for part in self._actions.layout.parts] + reports

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        extras = {port.name: given for port, given in zip(self._extras, inputs[len(self._parts) :], strict=True)}
        sizes = {name: size for name, size in self._draws.items() if size and "draws" in extras}
        draws = dict(zip(sizes, extras["draws"].split(list(sizes.values()), 1), strict=True)) if sizes else {}
        decision, scores = self.decide(list(inputs[: len(self._parts)]), extras.get("mask"), draws)
        if draws and decision.picks is not None:
            wild = self._best(legal(draws["choices"], ~extras["mask"]))
            decision = decision._replace(picks=torch.where(draws["coins"] < decision.chance, wild, decision.picks))
        return *decision.parts(self._actions), *([] if self._is_local or scores is None else [scores])

    def _hold(self, numbers: dict[str, np.ndarray]) -> None:
        for name, array in numbers.items():
            if "." not in name:
                self.register_buffer(name, torch.from_numpy(array))

    def _best(self, scores: Tensor) -> Tensor:
        """[rows, branches]."""
        return torch.stack([branch.argmax(1) for branch in scores.split(self._branches, 1)], 1)


class _Table(_Acting):
    @staticmethod
    def numbers(policy: TablePolicy, exploration: Exploration | None) -> dict[str, np.ndarray]:
        numbers = {"table": policy.table}
        if policy.is_pretrained:
            numbers["support"] = policy.support(slice(None)).astype(np.float32)
        if exploration:
            numbers["chance"] = exploration.chance.astype(np.float32)[:, None]
            if exploration.preferences is not None:
                numbers["preferences"] = exploration.preferences
        return numbers

    def decide(self, observations: list[Tensor], mask: Any, draws: dict[str, Tensor]) -> tuple[_Decision, Any]:
        states, tables = self._states(observations), dict(self.named_buffers(remove_duplicate=False))
        # Each settles the ties of the one before.
        for name in filter(tables.__contains__, ("support", "table", "preferences")):
            scores = torch.where(mask, tables[name][states], -math.inf)
            mask = mask & (scores == scores.amax(1, keepdim=True))
        picks = self._best(legal(draws["choices"], ~mask) if "preferences" in tables else mask.float())
        return _Decision(picks, chance=tables["chance"][states] if draws else None), None

    def _states(self, observations: list[Tensor]) -> Tensor:
        """They are numbered row-major, over every element of every part."""
        starts = np.concatenate([part.starts.ravel() for part in self._parts])
        counts = np.concatenate([part.counts.ravel() for part in self._parts])
        rows = [array.long().reshape(-1, part.size) for array, part in zip(observations, self._parts, strict=True)]
        digits = torch.cat(rows, 1) - torch.from_numpy(starts)
        return (digits * torch.from_numpy(counts.prod() // counts.cumprod())).sum(1)


class _FixedTable(_Table):
    """With no mask, actions can be chosen beforehand, and the file needs no float64 to avoid false ties."""

    table: Tensor
    picks: Tensor

    @staticmethod
    def numbers(policy: TablePolicy, exploration: Exploration | None) -> dict[str, np.ndarray]:
        picks = policy.codec.greedy(policy.table, policy.allowed(slice(None), None))
        return {"table": policy.table.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32), "picks": picks[:, None]}

    def decide(self, observations: list[Tensor], mask: Any, draws: dict[str, Tensor]) -> tuple[_Decision, Any]:
        states = self._states(observations)
        return _Decision(self.picks[states]), self.table[states]


class _Networks(_Acting):
    statistics: Tensor
    hold: Tensor
    exploration: Tensor

    @staticmethod
    def numbers(policy: DeepPolicy, exploration: Exploration | None) -> dict[str, np.ndarray]:
        numbers = {"statistics": policy.features.statistics(), "hold": np.array([policy.hold], np.float32)}
        if exploration:
            numbers["exploration"] = np.array([exploration.chance, exploration.noise, exploration.is_blind], np.float32)
        for network, weights in policy.networks.items():
            for name, members in (weights.parameters | weights.untrained).items():
                numbers |= {f"{network}.{member}.{name}": own for member, own in enumerate(members.numpy(force=True))}
        return numbers

    def _hold(self, numbers: dict[str, np.ndarray]) -> None:
        super()._hold(numbers)
        self._networks = {name: _copied(weights) for name, weights in self._policy.networks.items()}
        for name, weights in self._networks.items():
            self.add_module(name, nn.ModuleList(weights.modules))

    def decide(self, observations: list[Tensor], mask: Any, draws: dict[str, Tensor]) -> tuple[_Decision, Any]:
        policy, actions = self._policy, self._actions
        features, controls = policy.features.trace(observations, self.statistics), None
        is_scaled = not isinstance(policy, StateValuePolicy) or bool(policy.settings.squashed)
        if actions.controls and draws:
            controls = self._explored(self._run("actor", features), draws)
        elif actions.controls:
            controls = self._run("actor", features)[:, : actions.controls.size]
            controls = controls.tanh() if is_scaled else controls
        if not actions.discrete:
            return _Decision(None, controls, is_scaled), None
        illegal = None if mask is None else ~mask
        if isinstance(policy, StateValuePolicy):
            scores = reported = self._run("actor", features)
        else:
            extra = None if controls is None else policy.settings.action_gain * controls
            scores = self._run(policy.estimator, features, extra)
            reported = scores / policy.reward_scale
            if "behaviour" in policy.networks:
                illegal = ~supported(policy.choices, self._run("behaviour", features), illegal, self.hold)
        picks = self._best(scores if illegal is None else torch.where(illegal, -math.inf, scores))
        return _Decision(picks, controls, chance=self.exploration[0] if draws else None), reported

    def _explored(self, outputs: Tensor, draws: dict[str, Tensor]) -> Tensor:
        _, deviation, is_blind = self.exploration.unbind()
        # Box and Muller's normal draws, so that a client needs only uniform ones.
        normal = (-2 * (1 - draws["radii"]).log()).sqrt() * (2 * math.pi * draws["angles"]).cos()
        controls = gaussian.explored(outputs, deviation * normal, self._policy.sets_own_noise)
        return torch.where(is_blind > 0, 2 * draws["radii"] - 1, controls.clamp(-1, 1))

    def _run(self, name: str, features: Tensor, extra: Tensor | None = None) -> Tensor:
        return averaged([member(features, extra) for member in self._networks[name].modules])


def _copied(weights: Weights) -> Weights:
    """In main memory, and under modules that no other thread runs."""
    twin = Weights.zeros(weights.template, weights.members, torch.device("cpu"))
    twin.flat.copy_(weights.flat)
    twin.copy_untrained_from(weights)
    return twin
