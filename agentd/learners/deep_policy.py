"""What the DQN and actor-critic policies share: their networks, and passes of any number of rows through them."""

import copy
import threading
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from agentd.algorithms.blueprints import Blueprint
from agentd.kernels import kernels_for
from agentd.learners.anchors import Anchor, supported
from agentd.learners.base import Arrays, Policy, Saved, copy_into
from agentd.networks import fast
from agentd.networks.assembly import Assembly
from agentd.networks.encoding import Encoding
from agentd.networks.features import Features
from agentd.networks.heads import Choices
from agentd.networks.modes import own_modes
from agentd.networks.weights import Template, Weights
from agentd.targets import Array
from agentd_client.errors import Diverged
from agentd_client.layout import Observations, fits_float32

# Large batches are served in pieces that stay in cache or, since each reads all the weights, that outweigh those.
_PASS_FLOATS, _MOST_PASS_FLOATS = 2**19, 2**22
# More passes are kept while they are small: a daemon's batches come in every size up to its number of clients.
_CACHED_PASSES, _CACHED_FLOATS = 4, 2**23
_DEVICE_PASS_FLOATS = 2**25
# The host does this many multiplications in the time that a GPU takes to start and end a pass.
_HOST_MULTIPLICATIONS = 24_000_000


def averaged(members: Array) -> Array:
    """Adds in the members' order, which `mean` might not, so that a row's result is the same in any batch."""
    return members[0] if len(members) == 1 else sum(members[1:], members[0]) / len(members)


def _floats(passes: dict[Any, fast.Forward]) -> int:
    return sum(each.rows * each.weights.members * each.weights.template.activations for each in passes.values())


def assembly_for(blueprint: Blueprint) -> Assembly:
    settings = blueprint.settings
    encoding = Encoding(blueprint.observation_space, settings.channels, flat=settings.encoder == "flat")
    return Assembly(
        encoding, settings.encoder, settings.network, settings.hidden, settings.layer_norm, settings.norm_by_position
    )


class DeepPolicy(Policy):
    make_codec: ClassVar[Any]
    """Makes `codec` from the action space."""
    estimator: ClassVar[str]
    """The name of the network whose outputs are values."""
    anchor: Anchor | None = None
    """Only a pretrained policy has one."""

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.settings = settings = blueprint.settings
        self._assembly, self._device = assembly_for(blueprint), device
        encoding = self._assembly.encoding
        self._reward_scale = np.array(settings.reward_scale or 1.0)
        self.alternates = blueprint.rule.alternates
        self.features = Features(encoding, settings.normalise_observations, settings.quiet_events, kernels_for(device))
        self.codec: Any = type(self).make_codec(blueprint.action_space)
        self.networks = {
            name: Weights.zeros(template, members, device)
            for name, (template, members) in self.templates(blueprint).items()
        }
        self.cost = sum(weights.members * weights.template.cost for weights in self.networks.values())
        self._passes: dict[tuple[int, int], fast.Forward] = {}
        self._lock = threading.Lock()

    @classmethod
    @abstractmethod
    def templates(cls, blueprint: Blueprint) -> dict[str, tuple[Template, int]]:
        """Each network's template and number of members, by name."""

    @property
    @abstractmethod
    def choices(self) -> Choices:
        """What the estimator has an output for."""

    @abstractmethod
    def stored_actions(self, stored: np.ndarray) -> np.ndarray:
        """The replay's actions, in the environment's units."""

    @property
    def reward_scale(self) -> float:
        """The estimator's outputs are values times this."""
        return self._reward_scale.item()

    @reward_scale.setter
    def reward_scale(self, scale: float) -> None:
        # Replaced and never changed, so snapshots share it.
        self._reward_scale = np.array(scale)

    @property
    def hold(self) -> float:
        return self.anchor.hold if self.anchor else 0.0

    def add_behaviour(self) -> Weights | None:
        """Adds a blank network for how likely each discrete choice was in a log, if one is needed and missing."""
        if self.choices.count == 1 or "behaviour" in self.networks:
            return None
        weights = Weights.zeros(self._assembly.template(self.choices.count), 1, self._device)
        self.networks = self.networks | {"behaviour": weights}
        return weights

    def allowed(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray | None:
        """The masks, less the choices that a log does not support while it holds."""
        if not self.hold or "behaviour" not in self.networks:
            return masks
        return supported(
            self.choices, self.run("behaviour", observations), None if masks is None else ~masks, self.hold
        )

    def run(self, name: str, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """One network's outputs, [rows, outputs], averaged over its members."""
        return averaged(self.run_each(self.networks[name], observations, extra))

    def run_each(self, weights: Weights, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """[members, rows, outputs]."""
        rows, template = len(observations[0]), weights.template
        if not weights.flat.is_cpu and rows * weights.members * template.cost < _HOST_MULTIPLICATIONS:
            weights = weights.on_host()
        on_host = weights.flat.is_cpu
        floats = min(max(_PASS_FLOATS, 2 * template.size), _MOST_PASS_FLOATS) if on_host else _DEVICE_PASS_FLOATS
        piece = floats // (weights.members * template.activations) or 1
        if rows > piece:
            pieces = [
                self.run_each(weights, [array[part] for array in observations], None if extra is None else extra[part])
                for part in (slice(start, start + piece) for start in range(0, rows, piece))
            ]
            return np.concatenate(pieces, axis=1)
        run = self._run_fast if fast.knows(weights, weights.kernels, rows) else self._run_modules
        if not fits_float32(out := run(weights, observations, extra)):
            raise Diverged("the agent's outputs are no longer finite")
        return out

    def _run_modules(self, weights: Weights, observations: Observations, extra: np.ndarray | None) -> np.ndarray:
        device, move = weights.flat.device, weights.kernels.from_host
        features = self.features.tensor(list(map(move, observations)))
        with own_modes(device, gradients=False):
            out = weights(
                features, None if extra is None else torch.as_tensor(extra, dtype=torch.float32, device=device)
            )
        return out.cpu().numpy()

    def _run_fast(self, weights: Weights, observations: Observations, extra: np.ndarray | None) -> np.ndarray:
        # A pass leaves the cache while it runs, so threads neither share buffers nor wait.
        with self._lock:
            cached = self._passes.pop(key := (id(weights), len(observations[0])), None)
        forward = cached or fast.Forward(weights, key[1])
        self.features.write(forward.input, observations)
        if extra is not None:
            forward.extra[...] = extra
        out = forward().copy()
        with self._lock:
            self._passes[key] = forward
            while not cached and len(self._passes) > _CACHED_PASSES and _floats(self._passes) > _CACHED_FLOATS:
                del self._passes[next(iter(self._passes))]
        return out

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin.features = self.features.clone()
        twin.networks = {name: weights.clone() for name, weights in self.networks.items()}
        twin._passes, twin._lock = {}, threading.Lock()
        return twin

    def caught_up(self, live: Self) -> Self:
        if self.networks.keys() != live.networks.keys():
            return live.snapshot()
        self.features, self._reward_scale, self.anchor = live.features.clone(), live._reward_scale, live.anchor
        for name, weights in self.networks.items():
            weights.copy_from(live.networks[name])
        return self

    def changed(self) -> None:
        """Call this after writing to the weights."""
        for weights in self.networks.values():
            weights.changed()

    def arrays(self) -> Arrays:
        arrays: dict[str, np.ndarray | Tensor] = {**self.features.named(), "reward_scale": self._reward_scale}
        for name, weights in self.networks.items():
            arrays |= weights.named(name)
        return arrays | ({"anchor": np.array(self.anchor, np.float64)} if self.anchor else {})

    def load(self, saved: Saved) -> None:
        if "anchor" in saved:
            copy_into({"anchor": (numbers := np.zeros(len(Anchor._fields)))}, saved)
            self.anchor = Anchor.read(numbers.tolist())
            self.add_behaviour()
        super().load(saved)
        self.features.refresh()
        self.changed()
