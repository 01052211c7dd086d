"""The DQN family: Q networks over discrete actions, and target networks copied from them."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from agentd.learners.actions import Choices, legal_only
from agentd.learners.base import Appraisal, Arrays, Blueprint, Saved, numbered
from agentd.learners.deep import DeepLearner, Findings, Plan
from agentd.learners.deep_policy import DeepPolicy, architecture_for, averaged
from agentd.learners.encoding import Encoding
from agentd.learners.networks import Architecture, Weights
from agentd.learners.optimisers import Optimiser
from agentd.learners.passes import Backward, Forward
from agentd.learners.sampling import Batch
from agentd.learners.settings import DqnSettings
from agentd.targets import ILLEGAL, Array, maximum
from agentd_client.layout import Observations

_TARGET = "target.q"


class QPolicy(DeepPolicy):
    codec_type, estimator = Choices, "q"
    target: Weights | None = None
    """Under alternation, the second estimator. It is replaced and never changed, so snapshots share it."""

    @classmethod
    def architectures(cls, blueprint: Blueprint, encoding: Encoding) -> dict[str, tuple[Architecture, int]]:
        settings, choices = blueprint.settings, Choices(blueprint.action_space).count
        return {"q": (architecture_for(encoding, settings, choices), blueprint.members)}

    def greedy(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return legal_only(self.run("q", observations), masks).argmax(1)

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self.codec.to_environment(self.greedy(observations, masks))

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        chosen = self.run("q", observations)[np.arange(len(actions)), self.codec.from_environment(actions)]
        return chosen / self.reward_scale

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        rows, choices, scale = np.arange(len(actions)), self.codec.from_environment(actions), self.reward_scale
        members = self.run_each(self.networks["q"], observations)[:, rows, choices]
        values = averaged(members) / scale
        if self.target is None:
            return Appraisal(values, numbered("network", members / scale))
        target = self.run_each(self.target, observations)[0] / scale
        pessimistic, optimistic = target[rows, choices], legal_only(target, masks).max(1)
        return Appraisal(values, {"online network": values, "target network": pessimistic}, optimistic - pessimistic)

    def caught_up(self, live: Self) -> Self:
        self.target = live.target
        return super().caught_up(live)

    def arrays(self) -> Arrays:
        return {**super().arrays(), **(self.target.named(_TARGET) if self.target else {})}

    def load(self, saved: Saved) -> None:
        """A version need not hold the target network."""
        online = self.networks["q"]
        self.target = (
            online.clone() if self.alternates and any(name in saved for name in online.named(_TARGET)) else None
        )
        super().load(saved)


class _Member:
    """One Q network's own passes and optimiser, so that its update leaves the others alone."""

    def __init__(self, forward: Forward, optimiser: Optimiser) -> None:
        self.forward, self.optimiser = forward, optimiser
        self.backward = Backward(self.forward, self.optimiser.gradient)


class DqnLearner(DeepLearner):
    """Each update trains one random member of the ensemble."""

    policy_type = QPolicy
    policy: QPolicy
    settings: DqnSettings

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__(blueprint, device)
        self._online = online = self.policy.networks["q"]
        self._members = [
            _Member(self.forward(weights), self.optimiser(weights, self.settings.learning_rate))
            for weights in map(online.member, range(blueprint.members))
        ]
        self._next_online, self._next_target = self.forward(online), self.forward(self.targets["q"])
        self._rows = self.kernels.from_host(np.arange(self.settings.batch_size))
        self._share_target()

    @classmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        policy, learner = super().memory(blueprint)
        target = 0 if blueprint.rule.pessimistic is None else policy
        return policy + target, learner + target

    def _share_target(self) -> None:
        if self.policy.alternates:
            self.policy.target = self.targets["q"].clone()

    def scale_values(self, factor: float) -> None:
        super().scale_values(factor)
        self._share_target()

    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        super().restore(arrays, values)
        self._share_target()

    def adopt(self, policy_arrays: Saved, steps: int, updates: int) -> None:
        super().adopt(policy_arrays, steps, updates)
        self._share_target()

    def explore(self, policy: QPolicy, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        settings, rows = self.settings, len(observations[0])
        progress = min(1.0, max(0, self.steps - settings.learning_starts) / settings.exploration_steps)
        epsilon = 1 + (settings.final_epsilon - 1) * progress
        greedy = self.exploring.random(rows) >= epsilon
        if (greedy_rows := np.count_nonzero(greedy)) == rows:
            return policy.act(observations, masks)
        draws = self.exploring.random(rows)
        if masks is None:
            choices = (draws * policy.codec.count).astype(np.int64)
        else:
            choices = (masks.cumsum(1) > (draws * masks.sum(1))[:, None]).argmax(1)
        if greedy_rows:
            choices = np.where(greedy, policy.greedy(observations, masks), choices)
        return policy.codec.to_environment(choices)

    def next_part(self) -> tuple[int, bool]:
        return int(self.sampling.integers(len(self._members))) if len(self._members) > 1 else 0, False

    def learn(self, batch: Batch, plan: Plan) -> Findings:
        member, features = self._members[plan.member], self.policy.features
        features.write(member.forward.input, batch.observations)
        features.write(self._next_target.input, batch.next_observations)
        taken = self._rows, batch.actions

        def legal(values: Array, illegal: Array | None) -> Array:
            return values if illegal is None else self.kernels.library.where(illegal, ILLEGAL, values)

        def next_online() -> Array:
            self._next_online.input[...] = self._next_target.input
            return legal(self._next_online(), batch.next_illegal)

        next_target = legal(self._next_target(), batch.next_illegal)
        values = member.forward()[0]
        estimates = values[taken]
        if self.replay.regrets:
            self.replay.regrets.revise(batch.rows, maximum(legal(values, batch.illegal)) - estimates)
        slopes, findings = self.loss_slopes(batch, plan, estimates[None], next_target, next_online)
        d_values = member.backward.d_output[0]
        d_values[...] = 0
        d_values[taken] = slopes[0]
        member.backward()
        member.optimiser.step()
        return findings

    def after_update(self) -> None:
        if self.updates % self.settings.target_period == 0:
            self.targets["q"].copy_from(self._online)
            self._share_target()

    def optimiser_arrays(self) -> dict[str, Tensor]:
        return {
            name: array
            for index, member in enumerate(self._members)
            for name, array in member.optimiser.named(f"optimiser.q{index or ''}").items()
        }
