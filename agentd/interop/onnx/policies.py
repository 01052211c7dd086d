"""Each kind of policy as one module, from the environment's observations to its actions."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agentd.interop.onnx.tracing import Port, export
from agentd.interop.sb3.policies import StateValuePolicy
from agentd.learners.anchors import supported
from agentd.learners.base import Policy
from agentd.learners.deep_policy import DeepPolicy
from agentd.learners.tabular.learner import TablePolicy
from agentd.networks.heads import Choices
from agentd.networks.weights import Weights
from agentd.targets import legal
from agentd_client.layout import FLOAT32_MAX, ActionLayout, Layout, Part


@torch.inference_mode(False)
def to_onnx(policy: Policy, observations: Layout, actions: ActionLayout, metadata: Mapping[str, str]) -> bytes:
    assert isinstance(policy, TablePolicy | DeepPolicy)
    module = _Table(policy, observations, actions) if isinstance(policy, TablePolicy) else _Networks(policy, actions)
    outputs = [_port("action", part) for part in actions.layout.parts]
    if actions.choices:
        name = "logits" if isinstance(policy, StateValuePolicy) else "q_values"
        outputs.append(Port(name, np.dtype(np.float32), (actions.choices,)))
    examples = [_example(part, is_alone=len(observations.parts) == 1) for part in observations.parts]
    return export(module, examples, [_port("observation", part) for part in observations.parts], outputs, metadata)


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


class _Table(nn.Module):
    def __init__(self, policy: TablePolicy, observations: Layout, actions: ActionLayout) -> None:
        super().__init__()
        self._parts, self._actions = observations.parts, actions
        self._values = torch.from_numpy(policy.table.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32))
        # Chosen before rounding to float32, which could make ties.
        self._picks = torch.from_numpy(
            policy.codec.greedy(policy.table, policy.allowed(slice(None), None)).reshape(len(policy.table), -1)
        )

    def forward(self, *observations: Tensor) -> tuple[Tensor, ...]:
        """States are numbered row-major, over every element of every part."""
        starts = np.concatenate([part.starts.ravel() for part in self._parts])
        counts = np.concatenate([part.counts.ravel() for part in self._parts])
        rows = [array.long().reshape(-1, part.size) for array, part in zip(observations, self._parts, strict=True)]
        digits = torch.cat(rows, 1) - torch.from_numpy(starts)
        states = (digits * torch.from_numpy(counts.prod() // counts.cumprod())).sum(1)
        return *_Decision(self._picks[states]).parts(self._actions), self._values[states]


class _Networks(nn.Module):
    def __init__(self, policy: DeepPolicy, actions: ActionLayout) -> None:
        super().__init__()
        self._policy, self._actions, self._reward_scale = policy, actions, policy.reward_scale
        self._networks = {name: _copied(weights) for name, weights in policy.networks.items()}
        self.members = nn.ModuleList(module for weights in self._networks.values() for module in weights.modules)

    def forward(self, *observations: Tensor) -> tuple[Tensor, ...]:
        policy, actions = self._policy, self._actions
        features, controls, is_scaled = (
            policy.features.trace(list(observations), torch.from_numpy(policy.features.statistics())),
            None,
            True,
        )
        if actions.controls:
            is_scaled = not isinstance(policy, StateValuePolicy) or policy.settings.squashed
            controls = self._run("actor", features)[:, : actions.controls.size]
            controls = controls.tanh() if is_scaled else controls
        if not actions.discrete:
            return tuple(_Decision(None, controls, is_scaled).parts(actions))
        if isinstance(policy, StateValuePolicy):
            scores = reported = self._run("actor", features)
        else:
            extra = None if controls is None else policy.settings.action_gain * controls
            scores = self._run(policy.estimator, features, extra)
            reported = scores / self._reward_scale
            if policy.hold:
                is_allowed = supported(policy.choices, self._run("behaviour", features), None, policy.hold)
                scores = legal(scores, ~is_allowed)
        branches = scores.split(actions.discrete.counts.ravel().tolist(), 1) if actions.is_branched else [scores]
        picks = torch.stack([branch.argmax(1) for branch in branches], 1)
        return *_Decision(picks, controls).parts(actions), reported

    def _run(self, name: str, features: Tensor, extra: Tensor | None = None) -> Tensor:
        return self._networks[name](features, extra).mean(0)


def _copied(weights: Weights) -> Weights:
    """In main memory, and under modules that no other thread runs."""
    twin = Weights.zeros(weights.template, weights.members, torch.device("cpu"))
    twin.flat.copy_(weights.flat)
    twin.copy_untrained_from(weights)
    return twin
