"""What the DQN and actor-critic policies share: their networks, and passes of any number of rows through them."""

import copy
import threading
from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from agentd.learners.actions import Choices, Controls
from agentd.learners.base import Arrays, Blueprint, Policy, Saved
from agentd.learners.encoding import Encoding
from agentd.learners.features import Features
from agentd.learners.kernels import kernels_for
from agentd.learners.networks import Architecture, Weights
from agentd.learners.passes import Forward
from agentd.learners.settings import DeepSettings
from agentd.targets import Array
from agentd_client.errors import Diverged
from agentd_client.layout import Observations, fits_float32

# Large batches are served in pieces that stay in cache or, since each reads all the weights, that outweigh those.
_PASS_FLOATS, _MOST_PASS_FLOATS = 2**19, 2**22
# More passes are kept while they are small: a daemon's batches come in every size up to its number of clients.
_CACHED_PASSES, _CACHED_FLOATS = 4, 2**23
_DEVICE_PASS_FLOATS = 2**25
# The host does this many multiplications in the time that a GPU takes to start and end a pass.
_HOST_MULTIPLICATIONS = 8_000_000


def averaged(members: Array) -> Array:
    """Adds in the members' order, which `mean` might not, so that a row's result is the same in any batch."""
    return members[0] if len(members) == 1 else sum(members[1:], members[0]) / len(members)


def _floats(passes: dict[Any, Forward]) -> int:
    return sum(each.rows * each.weights.members * each.weights.architecture.activations for each in passes.values())


def architecture_for(encoding: Encoding, settings: DeepSettings, outputs: int, extra: int = 0) -> Architecture:
    layers = encoding.shape, encoding.convolutions, settings.hidden, outputs
    return Architecture(*layers, settings.layer_norm, extra, settings.norm_by_position)


class DeepPolicy(Policy):
    codec_type: ClassVar[type[Choices] | type[Controls]]
    estimator: ClassVar[str]
    """The name of the network whose outputs are values."""

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.settings = settings = blueprint.settings
        encoding = Encoding(blueprint.observation_space, settings.channels)
        self._reward_scale = np.array(settings.reward_scale or 1.0)
        self.alternates = blueprint.rule.pessimistic is not None
        self.features = Features(encoding, settings.normalise_observations, settings.quiet_events, kernels_for(device))
        self.codec: Any = self.codec_type(blueprint.action_space)
        self.networks = {
            name: Weights.zeros(architecture, members, device)
            for name, (architecture, members) in self.architectures(blueprint, encoding).items()
        }
        self.cost = sum(weights.members * weights.architecture.cost for weights in self.networks.values())
        self._passes: dict[tuple[int, int], Forward] = {}
        self._lock = threading.Lock()

    @classmethod
    @abstractmethod
    def architectures(cls, blueprint: Blueprint, encoding: Encoding) -> dict[str, tuple[Architecture, int]]:
        """Each network's shape and number of members, by name."""

    @property
    def reward_scale(self) -> float:
        """The estimator's outputs are values times this."""
        return self._reward_scale.item()

    @reward_scale.setter
    def reward_scale(self, scale: float) -> None:
        # Replaced and never changed, so snapshots share it.
        self._reward_scale = np.array(scale)

    def run(self, name: str, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """One network's outputs, [rows, outputs], averaged over its members."""
        return averaged(self.run_each(self.networks[name], observations, extra))

    def run_each(self, weights: Weights, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """[members, rows, outputs]."""
        rows, architecture = len(observations[0]), weights.architecture
        if not weights.flat.is_cpu and rows * weights.members * architecture.cost < _HOST_MULTIPLICATIONS:
            weights = weights.on_host()
        kernels, on_host = weights.kernels, weights.kernels.library is np
        floats = min(max(_PASS_FLOATS, 2 * architecture.size), _MOST_PASS_FLOATS) if on_host else _DEVICE_PASS_FLOATS
        piece = floats // (weights.members * architecture.activations) or 1
        if rows > piece:
            pieces = [
                self.run_each(weights, [array[part] for array in observations], None if extra is None else extra[part])
                for part in (slice(start, start + piece) for start in range(0, rows, piece))
            ]
            return np.concatenate(pieces, axis=1)
        # A pass leaves the cache while it runs, so threads neither share buffers nor wait.
        with self._lock:
            cached = self._passes.pop(key := (id(weights), rows), None)
        forward = cached or Forward(weights, rows)
        self.features.write(forward.input, observations if on_host else list(map(kernels.from_host, observations)))
        if extra is not None:
            forward.extra[...] = kernels.from_host(extra)
        out = kernels.to_host(forward()).copy()
        with self._lock:
            self._passes[key] = forward
            while not cached and len(self._passes) > _CACHED_PASSES and _floats(self._passes) > _CACHED_FLOATS:
                del self._passes[next(iter(self._passes))]
        if not fits_float32(out):
            raise Diverged("the agent's outputs are no longer finite")
        return out

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin.features = self.features.clone()
        twin.networks = {name: weights.clone() for name, weights in self.networks.items()}
        twin._passes, twin._lock = {}, threading.Lock()
        return twin

    def caught_up(self, live: Self) -> Self:
        self.features, self._reward_scale = live.features.clone(), live._reward_scale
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
        return arrays

    def load(self, saved: Saved) -> None:
        super().load(saved)
        self.features.refresh()
        self.changed()
