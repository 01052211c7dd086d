"""What the DQN and actor-critic learners share: replay, pacing of updates, loss, and saved state."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from agentd.algorithms.blueprints import Blueprint
from agentd.algorithms.rules import Mix, NextValues
from agentd.kernels import kernels_for
from agentd.learners.anchors import Anchor, supported
from agentd.learners.base import Arrays, Learner, Saved, copy_into
from agentd.learners.deep_policy import DeepPolicy, assembly_for
from agentd.learners.diagnostics import widen_value_bound, with_run_length
from agentd.learners.launchers import launcher_for
from agentd.learners.losses import LOSSES
from agentd.learners.optimisers import Optimiser
from agentd.learners.rule_states import RULE_STATES, RecentBias, RuleState
from agentd.learners.turns import Findings, Pace, Turn
from agentd.networks import fast
from agentd.networks.heads import Controls
from agentd.networks.modes import own_modes
from agentd.networks.weights import Weights
from agentd.replay.rewards import Rewards
from agentd.replay.sampling import Batch
from agentd.replay.storage import ReplayShape
from agentd.replay.transitions import Transitions
from agentd.targets import Array, legal, next_subsets, optimistic_turn
from agentd_client.errors import Diverged, InvalidInput
from agentd_client.layout import ActionLayout

_STATISTICS_BLOCK = 256
_DIAGNOSTICS_PERIOD = 8
# The reward scale changes when it is off by the first factor. Past the second, the values were far too large to keep.
_SCALE_SLACK, _MOST_GROWTH = 1.3, 100
# AdaEQ checks its estimates once in this many updates, on this many steps.
_ERROR_PERIOD, _ERROR_ROWS = 250, 128
_EXPLODED = 1e6  # times the largest reward seen
# Pretraining makes this many updates for each unit of the root of the log's steps, and copies its targets this often.
_FEWEST_UPDATES, _UPDATES_PER_ROOT, _COPIES, _SHORTEST_PERIOD = 1_000, 50, 250, 10
_UNSUPPORTED_WEIGHT = 0.2


class DeepLearner(Learner):
    policy_type: ClassVar[type[DeepPolicy]]
    policy: DeepPolicy
    splits_replay = False
    """Each member learns from a part of its own."""

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        self.settings = settings = blueprint.settings
        self.rule = blueprint.rule
        self.steps = self.updates = 0
        initial, self.exploring, self.sampling = np.random.default_rng(blueprint.seed).spawn(3)
        self.policy = self.policy_type(blueprint, device)
        for weights in self.policy.networks.values():
            weights.initialise(initial, settings.initial_weights == "he-normal")
        self.targets = {name: weights.clone() for name, weights in self.policy.networks.items()}
        self.launcher = launcher_for(self._replay_shape(blueprint), settings, kernels_for(device), self.sampling)
        self.kernels, self.replay, self.burst = self.launcher.kernels, self.launcher.replay, self.launcher.burst
        if self.rule.adapts_subset:
            self._bias = RecentBias(self.replay, settings.gamma, _ERROR_ROWS)
        self._rule_state = RULE_STATES.get(self.rule.mix, RuleState)(self.replay, self.kernels, settings.gamma)
        self._rate_share = self.kernels.zeros((1,), np.float64)
        known = all(fast.knows(weights, self.kernels, settings.batch_size) for weights in self.policy.networks.values())
        self.is_fast = known and settings.accelerate and self.suits_fast_update()
        self._optimisers: dict[str, Optimiser] = {}
        self._normalised_through = 0
        self._rewards = Rewards()
        self._set_units()
        self.subset = self.settings.subset
        self._recent: dict[str, float] = {}
        self.hold = self.kernels.zeros((1,), np.float32)
        """The policy's, where updates can read it."""

    @classmethod
    def _replay_shape(cls, blueprint: Blueprint) -> ReplayShape:
        settings, encoding = blueprint.settings, assembly_for(blueprint).encoding
        codec = cls.policy_type.make_codec(blueprint.action_space)
        floats = codec.stored_size if isinstance(codec, Controls) else codec.branches * (codec.branches > 1)
        if settings.stacked_frames and not (encoding.frames and encoding.frames[0] > 1):
            raise InvalidInput("stacked_frames needs observations that are pictures stacked along their first axis")
        choices = ActionLayout(blueprint.action_space).choices
        return ReplayShape(settings.replay_size, encoding.parts, floats, choices, settings.stacked_frames)

    @classmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        networks = cls.policy_type.templates(blueprint).values()
        weights = sum(4 * members * template.size for template, members in networks)
        row = sum(4 * members * template.activations for template, members in networks)
        # Targets, gradients, moments and snapshots; and the buffers of an update's passes.
        return weights, 8 * weights + 5 * blueprint.settings.batch_size * row + cls._replay_shape(blueprint).bytes

    @abstractmethod
    def learn(self, batch: Batch, turn: Turn) -> Findings:
        """One update, as `HostLauncher.run` requires it."""

    @abstractmethod
    def next_part(self) -> tuple[int, bool]:
        """The next turn's `member` and `moves_actor`."""

    def after_update(self) -> None:
        """For what a CUDA graph cannot repeat."""

    @abstractmethod
    def suits_fast_update(self) -> bool:
        """Whether the family's own settings and actions are those that its update without autograd knows."""

    def fast_pass(self, weights: Weights) -> fast.Forward:
        return fast.Forward(weights, self.settings.batch_size, self.settings.precision == "mixed", self.kernels)

    def judging(self, weights: Weights, training: bool = False) -> Weights:
        """The network as an update by autograd calls it. Only convolutions of images gain by rounding there."""
        is_rough = self.settings.precision == "mixed" and self.policy.features.encoding.kind == "image"
        return weights.for_updates(self.kernels.rough_type if is_rough else torch.float32, training)

    def add_optimiser(self, name: str, weights: Weights, rate: float, share: Array | None = None) -> Optimiser:
        trained = weights if self.is_fast else self.judging(weights, training=True)
        share = self._rate_share if share is None else share
        self._optimisers[name] = Optimiser(trained, self.settings, self.kernels, rate, share)
        return self._optimisers[name]

    def revise_regrets(self, batch: Batch, regrets: Array) -> Array:
        """Returns how far each stored action leads the greedy one, beyond the estimates' jitter."""
        if known := self.replay.regrets:
            known.revise(batch.rows, regrets)
            regrets = regrets + known.tolerance
        return -regrets.clip(None, 0)

    def array(self, tensor: Tensor) -> Array:
        """As the kernels and the target rules take it."""
        return self.kernels.view(tensor.detach())

    @property
    def own_steps(self) -> float:
        """Schedules start afresh after a log."""
        return max(0, self.steps - anchor.ended_at) if (anchor := self.policy.anchor) else self.steps

    @property
    def has_head_start(self) -> bool:
        """Pretrained or imported, it knows better than to act at random."""
        return bool(self.policy.anchor) or (self.steps > self.replay.added and self.updates > 0)

    def scheduled(self, first: float, last: float) -> float:
        return first + (last - first) * min(1.0, self.own_steps / self.settings.schedule_steps)

    def observe(self, transitions: Transitions) -> int:
        replay, settings, due_before = self.replay, self.settings, self._updates_earned()
        if settings.clip_rewards:
            transitions = transitions._replace(rewards=transitions.rewards.clip(-1, 1))
        replay.add(transitions._replace(actions=self.policy.codec.from_environment(transitions.actions)))
        self._rule_state.add(transitions)
        self.steps += len(transitions.rewards)
        self._rewards.note(list(map(abs, transitions.rewards.tolist())))
        widen_value_bound(self._recent, self._rewards.largest, settings.gamma)
        if anchor := self.policy.anchor:
            codec = self.policy.codec
            self.policy.anchor = anchor.at(self.steps, codec.size if isinstance(codec, Controls) else 1)
        # A first block is taken early if need be, but not so small that an outlier could hide in it.
        first_needed = not self._normalised_through and replay.added >= max(settings.learning_starts, 8)
        if first_needed or replay.added - self._normalised_through >= _STATISTICS_BLOCK:
            self._learn_statistics()
        return self._updates_earned() - due_before

    def _learn_statistics(self) -> None:
        if self.policy.features.encoding.has_statistics:
            self.policy.features.learn(self.replay.newest_observations(self.replay.added - self._normalised_through))
            self._normalised_through = self.replay.added

    def keep(self, transitions: Transitions) -> None:
        self.observe(transitions)

    def pretraining_updates(self) -> int:
        rows = len(self.replay)
        return rows and max(_FEWEST_UPDATES, round(_UPDATES_PER_ROOT * math.sqrt(rows)))

    def pretrain(self, done: int, total: int) -> int:
        if not self._normalised_through:
            self._learn_statistics()
        self.policy.anchor = Anchor(len(self.replay), self.steps)
        if behaviour := self.policy.add_behaviour():
            behaviour.initialise(self.sampling)
            self._prepare_behaviour()
        return self.learn_from_log(done, total)

    def learn_from_log(self, done: int, total: int) -> int:
        return self.run_stage(done, total)

    def run_stage(self, done: int, total: int, gamma: float | None = None, actor_haste: float = 0) -> int:
        # A value reaches only a few steps further with each copy, and these updates are few beside a run's.
        period = max(_SHORTEST_PERIOD, total // _COPIES)
        times = min(total - done, period - done % period, max(self.burst, _DIAGNOSTICS_PERIOD))
        rate_share = 1 - done / total
        self._update(times, Pace(rate_share, rate_share * actor_haste, gamma))
        if (done + times) % period == 0:
            self.renew_targets()
        return times

    def renew_targets(self) -> None:
        for name, weights in self.targets.items():
            weights.copy_from(self.policy.networks[name])

    def _prepare_behaviour(self) -> None:
        if behaviour := self.policy.networks.get("behaviour"):
            self._behaviour = self.add_optimiser("behaviour", behaviour, self.settings.learning_rate)
            self._clone = self.cloning_step(self._behaviour)

    def cloning_step(self, behaviour: Optimiser) -> Callable[[Batch], tuple[Array, Array]]:
        return self._clone_by_autograd

    def _clone_by_autograd(self, batch: Batch) -> tuple[Array, Array]:
        """One step toward the stored discrete choices. Returns the logits at the observations and at the next ones."""
        features, codec, actions = self.policy.features, self.policy.codec, torch.as_tensor(batch.actions)
        picks = (codec.parts(actions)[1] if isinstance(codec, Controls) else actions).long().reshape(-1)
        logits = self._behaviour.weights(features.tensor(batch.observations))[0]
        with torch.no_grad():
            next_logits = self._behaviour.weights(features.tensor(batch.next_observations))[0]
        self._behaviour.minimise(functional.cross_entropy(self.policy.choices.split(logits), picks))
        return self.array(logits), self.array(next_logits)

    def _learn_held(self, batch: Batch, turn: Turn) -> Findings:
        """To the rule, the discrete choices that the cloned behaviour seldom makes are illegal."""
        if turn.gamma:
            self.launcher.sampler.discount_again(batch, turn.gamma)
        if "behaviour" in self.policy.networks:
            choices, (logits, next_logits) = self.policy.choices, self._clone(batch)
            batch = batch._replace(
                illegal=~supported(choices, logits, batch.illegal, self.hold),
                next_illegal=~supported(choices, next_logits, batch.next_illegal, self.hold),
            )
        return self.learn(batch, turn)

    def unsupported_slopes(self, values: Array, errors: Array, batch: Batch) -> Array:
        """Nothing teaches the values of unsupported choices. A loss with these slopes keeps them a TD error below the
        best supported one, ready for when they are allowed. `values` is [members, batch, choices].
        """
        wanted = self.policy.choices.best(legal(values, batch.illegal))[..., None] - abs(errors).mean()
        return (values - wanted) * batch.illegal * (self.hold * _UNSUPPORTED_WEIGHT / math.prod(values.shape[1:]))

    def unsupported_loss(self, values: Tensor, estimates: Tensor, targets: Array, batch: Batch, turn: Turn) -> Array:
        if not turn.is_held or "behaviour" not in self.policy.networks:
            return 0
        slopes = self.unsupported_slopes(self.array(values), self.array(estimates) - targets, batch)
        return (torch.as_tensor(slopes) * values).sum()

    def _updates_earned(self) -> int:
        start = self.settings.batch_size if self.policy.anchor else self.settings.learning_starts
        steps = max(0, self.replay.added - start)
        return math.floor(steps * self.settings.updates_per_step + 1e-6)

    def update(self, times: int = 1) -> None:
        settings, anchor = self.settings, self.policy.anchor
        refilled = min(
            1.0, self.replay.added / min(anchor.logged_steps if anchor else self.steps, settings.replay_size)
        )
        self._update(times, self.online_pace(self.scheduled(1.0, settings.final_rate_fraction), refilled))

    def online_pace(self, scheduled: float, refilled: float) -> Pace:
        """An imported agent's replay starts empty, and at its full rate it would unlearn all that the replay lacks."""
        return Pace(scheduled * refilled**2, scheduled * refilled**2)

    def before_updates(self, pace: Pace) -> None:
        """For what a CUDA graph reads from arrays."""

    @np.errstate(over="ignore", invalid="ignore")  # values that explode are caught and named
    def _update(self, times: int, pace: Pace) -> None:
        self._rate_share[...] = pace.rate_share
        if self.policy.anchor:
            self.hold[...] = self.policy.hold
        self.before_updates(pace)
        if not self.settings.reward_scale and self._rewards.needs_fit(self.replay):
            self._fit_reward_scale()
        self._rule_state.revise(self.policy, self._fence, self.sampling)
        for done in range(0, times, self.burst):
            self._run_burst(min(self.burst, times - done), pace.gamma)

    @property
    def _values_have_units(self) -> bool:
        """Before any reward has been learned, here or before an import, the outputs are only their random start."""
        return bool(self.settings.reward_scale or self._rewards.fence) or self.steps > self.replay.added

    def _fit_reward_scale(self) -> None:
        """The output layers change with the scale, so that values stay put (van Hasselt et al. 2016)."""
        had_units = self._values_have_units
        scale = self._rewards.fit(self.replay, self.settings.gamma)
        factor = scale / self.policy.reward_scale
        if not had_units or factor > _MOST_GROWTH:
            self._recent.pop("mean_q", None)
            self.policy.reward_scale = scale
        elif not 1 / _SCALE_SLACK < factor < _SCALE_SLACK:
            self.scale_values(factor)
            self.policy.reward_scale = scale
        self._set_units()

    def scale_values(self, factor: float) -> None:
        for networks in (self.policy.networks, self.targets):
            networks[self.policy.estimator].scale_outputs(factor)

    @property
    def _fence(self) -> float:
        return self._rewards.fence or math.inf

    def _set_units(self) -> None:
        self.launcher.sampler.set_units(self.policy.reward_scale, self._fence)

    def _run_burst(self, times: int, gamma: float | None) -> None:
        settings, before, takes_turns = self.settings, self.updates, self.rule.mix is Mix.TURNS
        is_held, has_masks = self.policy.hold > 0, self.replay.has_masks
        with (
            self.launcher.bursting(),
            nullcontext() if self.is_fast else own_modes(self.kernels.device, gradients=True),
        ):
            for _ in range(times):
                is_optimistic = takes_turns and optimistic_turn(self.updates, settings.m, settings.n)
                member, moves_actor = self.next_part()
                share = (member, settings.members) if self.splits_replay else None
                turn = Turn(member, moves_actor, is_optimistic, self.subset, has_masks, is_held, gamma, share)
                findings = self.launcher.run(self._learn_held if is_held else self.learn, turn)
                self.updates += 1
                self.after_update()
        self.policy.changed()
        if (before - 1) // _DIAGNOSTICS_PERIOD < (self.updates - 1) // _DIAGNOSTICS_PERIOD:
            self._diagnose(findings)
        if self.rule.adapts_subset and before // _ERROR_PERIOD < self.updates // _ERROR_PERIOD:
            error, _ = self._bias.measure(self.policy, self._fence, self.sampling)
            error *= 1 if settings.reward_scale else self.policy.reward_scale
            fewest, most = next_subsets(self.subset, settings.members, error > settings.c)
            self.subset = int(self.sampling.integers(fewest, most + 1))

    def _diagnose(self, findings: Findings) -> None:
        settings, estimates = self.settings, self.kernels.to_host(findings.estimates)
        scale = self.policy.reward_scale
        if self._values_have_units:
            self._track("mean_q", estimates.sum().item() / len(estimates) / scale)
        if findings.optimistic is not None:
            optimistic = self.kernels.to_host(findings.optimistic)
            self._track("optimistic_share", optimistic.sum().item() / len(optimistic))
            self._track("runs_per_target", (1 + (optimistic[1:] != optimistic[:-1]).sum().item()) / len(optimistic))
        elif self.rule.mix is Mix.TURNS:
            # A fixed cycle might fall in step with the updates that report, but its share is known anyway.
            self._recent["optimistic_share"] = settings.m / (settings.m + settings.n)
            self._recent["runs_per_target"] = 2 / (settings.m + settings.n)
        size = abs(estimates).sum().item() / len(estimates)
        if not size < _EXPLODED * max(1.0, (self._rewards.fence or self._rewards.largest) * scale):
            raise Diverged(f"Q estimates exploded to {size / scale:.3g}")

    def td_targets(
        self, batch: Batch, turn: Turn, estimates: Array, next_values: Array, find_online: Callable[[], Array]
    ) -> tuple[Array, Findings]:
        """By the rule, from the target networks' `next_values`, [members, batch, choices]. `estimates` is [batch]."""
        choices, illegal = self.policy.choices, batch.next_illegal
        ahead = NextValues(
            choices.split(legal(next_values, illegal)),
            lambda: choices.split(legal(find_online(), illegal)),
            self.settings,
            turn.member,
            turn.subset,
            self.launcher.draws,
            choices.join,
        )
        targets, optimistic = self.rule.targets(
            ahead, batch.rewards, batch.discounts, estimates, turn.is_optimistic, self._rule_state.reading(batch)
        )
        return targets, Findings(estimates, optimistic)

    def td_loss(self, estimates: Tensor, targets: Array) -> Tensor:
        """Each member's mean loss, summed."""
        return LOSSES[self.settings.loss](estimates, torch.as_tensor(targets).expand_as(estimates)).mean(1).sum()

    def _track(self, name: str, value: float) -> None:
        self._recent[name] = 0.9 * self._recent.get(name, value) + 0.1 * value

    def diagnostics(self) -> dict[str, float]:
        return with_run_length(self._recent, self.updates * self.settings.batch_size)

    def arrays(self) -> Arrays:
        """All that a resume needs besides the policy."""
        arrays: dict[str, np.ndarray | Tensor] = self.replay.named() | self._rule_state.named()
        for name, optimiser in self._optimisers.items():
            arrays |= optimiser.named(f"optimiser.{name}")
        for name, weights in self.targets.items():
            arrays |= weights.named(f"target.{name}")
        return arrays

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        return self.arrays(), {
            **self.replay.counters(),
            "normalised_through": self._normalised_through,
            "rewards": dataclasses.asdict(self._rewards),
            "recent": dict(self._recent),
            "exploring": self.exploring.bit_generator.state,
            "sampling": self.sampling.bit_generator.state,
            "subset": self.subset,
        }

    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        self.replay.set_counters(values)
        self._normalised_through, self._rewards = values["normalised_through"], Rewards(**values["rewards"])
        self._recent, self.subset = dict(values["recent"]), values["subset"]
        self._set_units()
        self.exploring.bit_generator.state = values["exploring"]
        self.sampling.bit_generator.state = values["sampling"]
        copy_into(self.arrays(), arrays)

    def adopt(self, policy_arrays: Saved, steps: int, updates: int) -> None:
        self.policy.load(policy_arrays)
        self.steps, self.updates = steps, updates
        self._set_units()
        self._prepare_behaviour()
        self.renew_targets()
