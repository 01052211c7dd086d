"""The DQN family: Q networks over discrete actions, and target networks copied from them."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from agentd.algorithms.blueprints import Blueprint
from agentd.algorithms.settings import DqnSettings
from agentd.learners.base import Exploration, Saved
from agentd.learners.deep import DeepLearner
from agentd.learners.fast.cloning import FastCloning
from agentd.learners.fast.dqn import FastDqnUpdate
from agentd.learners.fast.slopes import SLOPES
from agentd.learners.optimisers import Optimiser
from agentd.learners.q_policy import QPolicy
from agentd.learners.turns import Findings, Turn
from agentd.networks.weights import Weights
from agentd.replay.sampling import Batch
from agentd.targets import Array, legal
from agentd_client.layout import Observations

_GENTLE_EPSILON = 0.1
# Past its log, an agent meets states that it overrates, and each copy to the target corrects only a few steps of that.
_SHORTEST_PERIOD, _STEPS_A_STRETCH = 20, 5_000


class DqnLearner(DeepLearner):
    """Each update trains one random member of the ensemble."""

    policy_type = QPolicy
    policy: QPolicy
    settings: DqnSettings

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__(blueprint, device)
        self._online = online = self.policy.networks["q"]
        rate = self.settings.learning_rate
        # A network that shared another's rows would share its luck, and could not judge its choices.
        self.splits_replay = self.rule.alternates and online.members > 1
        # An optimiser for each member, so that its update leaves the others alone.
        self._members = [
            self.add_optimiser(f"q{index or ''}", online.member(index), rate) for index in range(online.members)
        ]
        self._improve = FastDqnUpdate(self, self._members) if self.is_fast else self._improve_by_autograd
        self._share_target()

    @cached_property
    def _next_online(self) -> Weights:
        return self.judging(self._online)

    @cached_property
    def _next_target(self) -> Weights:
        return self.judging(self.targets["q"])

    @classmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        policy, learner = super().memory(blueprint)
        target = policy if blueprint.rule.alternates and blueprint.members == 1 else 0
        return policy + target, learner + target

    def suits_fast_update(self) -> bool:
        return self.policy.codec.branches == 1 and self.settings.loss in SLOPES

    def cloning_step(self, behaviour: Optimiser) -> Callable[[Batch], tuple[Array, Array]]:
        return FastCloning(self, behaviour) if self.is_fast else super().cloning_step(behaviour)

    def _share_target(self) -> None:
        if self.policy.alternates and self._online.members == 1:
            self.policy.target = self.targets["q"].clone()

    def scale_values(self, factor: float) -> None:
        super().scale_values(factor)
        self._share_target()

    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        super().restore(arrays, values)
        self._share_target()

    def renew_targets(self) -> None:
        super().renew_targets()
        self._share_target()

    def exploration(self, policy: QPolicy) -> Exploration:
        settings = self.settings
        progress = min(1.0, max(0, self.own_steps - settings.learning_starts) / settings.exploration_steps)
        first = max(_GENTLE_EPSILON, settings.final_epsilon) if self.has_head_start else 1
        return Exploration(first + (settings.final_epsilon - first) * progress)

    def explore(self, policy: QPolicy, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        rows = len(observations[0])
        greedy = self.exploring.random(rows * policy.codec.branches) >= self.exploration(policy).chance
        if (greedy_picks := np.count_nonzero(greedy)) == len(greedy):
            return policy.act(observations, masks)
        picks = policy.codec.random(self.exploring, rows, masks)
        if greedy_picks:
            picks = np.where(greedy, policy.greedy(observations, masks), picks)
        return policy.codec.to_environment(picks)

    def next_part(self) -> tuple[int, bool]:
        return int(self.sampling.integers(len(self._members))) if len(self._members) > 1 else 0, False

    def learn(self, batch: Batch, turn: Turn) -> Findings:
        return self._improve(batch, turn)

    def _improve_by_autograd(self, batch: Batch, turn: Turn) -> Findings:
        member, features, choices = self._members[turn.member], self.policy.features, self.policy.codec
        observations, next_observations = features.tensor(batch.observations), features.tensor(batch.next_observations)
        values = member.weights(observations)
        estimates = choices.chosen(values, torch.as_tensor(batch.actions))

        with torch.no_grad():
            targets, findings = self.td_targets(
                batch,
                turn,
                self.array(estimates[0]),
                self.array(self._next_target(next_observations)),
                lambda: self.array(self._next_online(next_observations)),
            )
        if regrets := self.replay.regrets:
            regrets.revise(batch.rows, choices.best(legal(self.array(values[0]), batch.illegal)) - findings.estimates)
        member.minimise(
            self.td_loss(estimates, targets) + self.unsupported_loss(values, estimates, targets, batch, turn)
        )
        return findings

    def after_update(self) -> None:
        period = self.settings.target_period
        if self.policy.anchor and self.own_steps:
            period = min(period, _SHORTEST_PERIOD * (1 + int(self.own_steps) // _STEPS_A_STRETCH))
        if self.updates % period == 0:
            self.renew_targets()
