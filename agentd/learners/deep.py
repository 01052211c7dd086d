"""What the DQN and actor-critic learners share: replay, pacing of updates, loss, and saved state."""

import copy
import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from agentd.learners.actions import Choices, Controls
from agentd.learners.base import Arrays, Blueprint, Learner, Policy, Saved, Transitions, copy_into
from agentd.learners.diagnostics import widen_value_bound, with_run_length
from agentd.learners.features import Encoding, Features
from agentd.learners.networks import Architecture, Weights
from agentd.learners.passes import Forward
from agentd.learners.replay import Batch, Replay
from agentd.learners.rules import NextValues
from agentd.learners.settings import DeepSettings
from agentd.targets import Array, next_subsets
from agentd_client.errors import Diverged, InvalidInput
from agentd_client.layout import Observations, Part, fits_float32

# Large batches are served in pieces that stay in cache or, since each reads all the weights, that outweigh those.
_PASS_FLOATS, _MOST_PASS_FLOATS = 2**19, 2**22
# More passes are kept while they are small: a daemon's batches come in every size up to its number of clients.
_CACHED_PASSES, _CACHED_FLOATS = 4, 2**23
_STATISTICS_BLOCK = 256
_DIAGNOSTICS_PERIOD = 8
# AdaEQ checks this many of the newest steps' estimates, against returns of up to this many rewards.
_ERROR_PERIOD, _ERROR_ROWS, _ERROR_WINDOW, _ERROR_HORIZON = 250, 128, 5_000, 500
_LARGEST_TD_ERROR = 1e9  # keeps squared gradients finite in float32
_EXPLODED = 1e6  # times the largest reward seen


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

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        encoding = Encoding(blueprint.observation_space)
        self.settings, self.device = blueprint.settings, device
        self.alternates = blueprint.rule.pessimistic is not None
        self.features = Features(encoding, self.settings.normalise_observations, self.settings.quiet_events, device)
        self.codec: Any = self.codec_type(blueprint.action_space)
        self.networks = {
            name: Weights.zeros(architecture, members, device)
            for name, (architecture, members) in self.architectures(blueprint, encoding).items()
        }
        self.cost = sum(
            weights.members * layer.positions * layer.inputs * layer.outputs
            for weights in self.networks.values()
            for layer in weights.architecture.layers
        )
        self._passes: dict[tuple[int, int], Forward] = {}
        self._lock = threading.Lock()

    @classmethod
    @abstractmethod
    def architectures(cls, blueprint: Blueprint, encoding: Encoding) -> dict[str, tuple[Architecture, int]]:
        """Each network's shape and number of members, by name."""

    def run(self, name: str, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """One network's outputs, [rows, outputs], averaged over its members."""
        return averaged(self.run_each(self.networks[name], observations, extra))

    def run_each(self, weights: Weights, observations: Observations, extra: np.ndarray | None = None) -> np.ndarray:
        """[members, rows, outputs]."""
        rows, architecture = len(observations[0]), weights.architecture
        floats = min(max(_PASS_FLOATS, 2 * architecture.size), _MOST_PASS_FLOATS)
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
        self.features.write(forward.input, observations)
        if extra is not None:
            forward.extra[...] = weights.kernels.from_host(extra)
        out = weights.kernels.to_host(forward()).copy()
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

    def arrays(self) -> Arrays:
        arrays: dict[str, np.ndarray | Tensor] = {**self.features.named()}
        for name, weights in self.networks.items():
            arrays |= weights.named(name)
        return arrays

    def load(self, saved: Saved) -> None:
        super().load(saved)
        self.features.refresh()


class DeepLearner(Learner):
    policy_type: ClassVar[type[DeepPolicy]]
    policy: DeepPolicy

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.settings, self.rule, self.device = blueprint.settings, blueprint.rule, device
        self.steps = self.updates = 0
        initial, self.exploring, self.sampling = np.random.default_rng(blueprint.seed).spawn(3)
        self.policy = self.policy_type(blueprint, device)
        for weights in self.policy.networks.values():
            weights.initialise(initial)
        self.targets = {name: weights.clone() for name, weights in self.policy.networks.items()}
        self.kernels = next(iter(self.targets.values())).kernels
        self.replay = Replay(*self._replay_shape(blueprint))
        self._normalised_through = 0
        self._largest_reward = 1.0
        self.subset = self.settings.subset
        self._recent: dict[str, float] = {}
        self.replay.compile()

    @classmethod
    def _replay_shape(cls, blueprint: Blueprint) -> tuple[int, list[Part], int, int, bool, float]:
        settings, codec = blueprint.settings, cls.policy_type.codec_type(blueprint.action_space)
        controls, choices = (codec.size, 0) if isinstance(codec, Controls) else (0, codec.count)
        encoding = Encoding(blueprint.observation_space)
        if settings.stacked_frames and not (encoding.frames and encoding.frames[0] > 1):
            raise InvalidInput("stacked_frames needs observations that are pictures stacked along their first axis")
        return (
            settings.replay_size,
            encoding.parts,
            controls,
            choices,
            settings.stacked_frames,
            settings.priority_exponent,
        )

    @classmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        settings = blueprint.settings
        networks = cls.policy_type.architectures(blueprint, Encoding(blueprint.observation_space)).values()
        weights = sum(4 * members * architecture.size for architecture, members in networks)
        row = sum(4 * members * architecture.activations for architecture, members in networks)
        replay = Replay.bytes_for(*cls._replay_shape(blueprint))
        # Targets, gradients, moments and snapshots; and the buffers of an update's passes.
        return weights, 8 * weights + 5 * settings.batch_size * row + replay

    @abstractmethod
    def learn(self, batch: Batch) -> None:
        """One update."""

    @abstractmethod
    def optimiser_arrays(self) -> dict[str, Tensor]: ...

    def forward(self, weights: Weights) -> Forward:
        """A pass for updates."""
        return Forward(weights, self.settings.batch_size, rough=self.settings.precision == "mixed")

    def scheduled(self, first: float, last: float) -> float:
        return first + (last - first) * min(1.0, self.steps / self.settings.schedule_steps)

    def rate(self, first: float) -> float:
        return self.scheduled(first, first * self.settings.final_rate_fraction)

    def observe(self, transitions: Transitions) -> int:
        replay, settings, due_before = self.replay, self.settings, self._updates_earned()
        if settings.clip_rewards:
            transitions = transitions._replace(rewards=transitions.rewards.clip(-1, 1))
        replay.add(transitions._replace(actions=self.policy.codec.from_environment(transitions.actions)))
        self.steps += len(transitions.rewards)
        reward_size = max(map(abs, transitions.rewards.tolist()))
        self._largest_reward = max(self._largest_reward, reward_size)
        widen_value_bound(self._recent, reward_size, settings.gamma)
        fresh = replay.added - self._normalised_through
        # A first block is taken early if need be, but not so small that an outlier could hide in it.
        first_needed = not self._normalised_through and replay.added >= max(settings.learning_starts, 8)
        if self.policy.features.encoding.has_statistics and (fresh >= _STATISTICS_BLOCK or first_needed):
            self.policy.features.learn(replay.newest_observations(fresh))
            self._normalised_through = replay.added
        return self._updates_earned() - due_before

    def _updates_earned(self) -> int:
        steps = max(0, self.replay.added - self.settings.learning_starts)
        return math.floor(steps * self.settings.updates_per_step + 1e-6)

    @np.errstate(over="ignore", invalid="ignore")  # values that explode are caught and named
    def update(self) -> None:
        settings = self.settings
        self.learn(self.replay.sample(settings.batch_size, settings.n_step, settings.gamma, self.sampling))
        self.updates += 1
        if self.rule.adapts_subset and self.updates % _ERROR_PERIOD == 0:
            overestimates = self._estimation_error() > settings.c
            fewest, most = next_subsets(self.subset, settings.members, overestimates)
            self.subset = int(self.sampling.integers(fewest, most + 1))

    def _estimation_error(self) -> float:
        """Q less the return that followed, on recent steps. Agents own no environment to play test episodes in."""
        policy = self.policy
        batch = self.replay.sample(_ERROR_ROWS, _ERROR_HORIZON, self.settings.gamma, self.sampling, _ERROR_WINDOW)
        masks = None if batch.next_illegal is None else ~batch.next_illegal
        rest = policy.values(batch.next_observations, policy.act(batch.next_observations, masks))
        estimates = policy.values(batch.observations, policy.codec.to_environment(batch.actions))
        return float(np.mean(estimates - batch.rewards - batch.discounts * rest))

    def loss_slopes(
        self, batch: Batch, estimates: Array, target: Array, find_online: Callable[[], Array] | None, member: int = 0
    ) -> Array:
        """The derivative of each member's mean loss by its `estimates`, [members, batch]."""
        settings = self.settings
        mean = averaged(estimates)
        targets, optimistic = self.rule.targets(
            NextValues(target, find_online, settings, member, self.subset, self.sampling),
            self.kernels.from_host(batch.rewards * settings.reward_scale),
            self.kernels.from_host(batch.discounts),
            mean,
            self.updates,
        )
        # Reading values back stalls a GPU, so only some updates report. A fixed cycle might fall in
        # step with them, but its share is known anyway.
        if self.updates % _DIAGNOSTICS_PERIOD == 0:
            self._track("mean_q", mean.sum().item() / len(mean) / settings.reward_scale)
            if self.rule.adaptive:
                self._track("optimistic_share", optimistic.sum().item() / len(mean))
                runs = 1 + (optimistic[1:] != optimistic[:-1]).sum().item()
                self._track("runs_per_target", runs / len(optimistic))
            elif optimistic is not None:
                self._recent["optimistic_share"] = settings.m / (settings.m + settings.n)
                self._recent["runs_per_target"] = 2 / (settings.m + settings.n)
            size = abs(mean).sum().item() / len(mean)
            if not size < _EXPLODED * max(1.0, self._largest_reward * settings.reward_scale):
                raise Diverged(f"Q estimates exploded to {size / settings.reward_scale:.3g}")
        bound, factor = (1.0, 1) if settings.loss == "huber" else (_LARGEST_TD_ERROR, 2)
        errors = (estimates - targets).clip(-bound, bound)
        if self.replay.priorities:
            self.replay.priorities.revise(batch.rows, abs(self.kernels.to_host(errors)).max(0))
        return errors * (factor / len(targets))

    def _track(self, name: str, value: float) -> None:
        self._recent[name] = 0.9 * self._recent.get(name, value) + 0.1 * value

    def diagnostics(self) -> dict[str, float]:
        return with_run_length(self._recent, self.updates * self.settings.batch_size)

    def _arrays(self) -> Arrays:
        arrays: dict[str, np.ndarray | Tensor] = {**self.replay.named(), **self.optimiser_arrays()}
        for name, weights in self.targets.items():
            arrays |= weights.named(f"target.{name}")
        return arrays

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        return self._arrays(), {
            **self.replay.counters(),
            "normalised_through": self._normalised_through,
            "largest_reward": self._largest_reward,
            "recent": dict(self._recent),
            "exploring": self.exploring.bit_generator.state,
            "sampling": self.sampling.bit_generator.state,
            **({"subset": self.subset} if self.rule.adapts_subset else {}),
        }

    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        self.replay.set_counters(values)
        self._normalised_through, self._largest_reward = (
            values["normalised_through"],
            values["largest_reward"],
        )
        self._recent, self.subset = values["recent"], values.get("subset", self.subset)
        if self.steps and "value_bound" not in self._recent:
            widen_value_bound(self._recent, self._largest_reward, self.settings.gamma)
        self.exploring.bit_generator.state = values["exploring"]
        self.sampling.bit_generator.state = values["sampling"]
        copy_into(self._arrays(), arrays)

    def adopt(self, policy_arrays: Saved, steps: int, updates: int) -> None:
        self.policy.load(policy_arrays)
        self.steps, self.updates = steps, updates
        for name, weights in self.targets.items():
            weights.copy_from(self.policy.networks[name])
