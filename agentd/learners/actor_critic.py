"""The actor-critic family: a deterministic actor, and critics that all learn one shared target."""

import numpy as np
import torch
from torch import Tensor

from agentd.learners.actions import Controls
from agentd.learners.base import Appraisal, Blueprint, numbered
from agentd.learners.deep import DeepLearner, Findings, Plan
from agentd.learners.deep_policy import DeepPolicy, architecture_for, averaged
from agentd.learners.encoding import Encoding
from agentd.learners.networks import Architecture
from agentd.learners.passes import Backward
from agentd.learners.sampling import Batch
from agentd.learners.settings import ActorCriticSettings
from agentd.targets import Array
from agentd_client.layout import Observations

_SATURATED = 1.5  # where tanh passes 0.9


class ActorCriticPolicy(DeepPolicy):
    codec_type, estimator = Controls, "critics"

    @classmethod
    def architectures(cls, blueprint: Blueprint, encoding: Encoding) -> dict[str, tuple[Architecture, int]]:
        settings, size = blueprint.settings, Controls(blueprint.action_space).size
        actor, critic = architecture_for(encoding, settings, size), architecture_for(encoding, settings, 1, extra=size)
        return {"actor": (actor, 1), "critics": (critic, blueprint.members)}

    def greedy(self, observations: Observations) -> np.ndarray:
        return np.tanh(self.run("actor", observations))

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self.codec.to_environment(self.greedy(observations))

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return self.appraise(observations, actions, None).values

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        """The gap is that of the online critics, which the target critics trail."""
        extra = self.settings.action_gain * self.codec.from_environment(actions)
        critics = self.run_each(self.networks["critics"], observations, extra)[..., 0]
        mean, scale = averaged(critics), self.reward_scale
        gaps = (mean - critics.min(0)) / scale if self.alternates else None
        return Appraisal(mean / scale, numbered("critic", critics / scale), gaps)


class ActorCriticLearner(DeepLearner):
    policy_type = ActorCriticPolicy
    settings: ActorCriticSettings

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__(blueprint, device)
        settings, rows = self.settings, self.settings.batch_size
        actor, critics = self.policy.networks["actor"], self.policy.networks["critics"]
        if not settings.target_actor:
            del self.targets["actor"]
        self._actor_optimiser = self.optimiser(actor, settings.actor_learning_rate)
        self._critic_optimiser = self.optimiser(critics, settings.learning_rate)
        self._next_actor = self.forward(self.targets.get("actor", actor))
        self._next_critics = self.forward(self.targets["critics"])
        self._critics = self.forward(critics)
        self._critics_backward = Backward(self._critics, self._critic_optimiser.gradient)
        self._actor = self.forward(actor)
        self._actor_backward = Backward(self._actor, self._actor_optimiser.gradient)
        self._judges = self.forward(critics.member(0)) if self.rule.climbs_first_critic else self._critics
        self._judges_backward = Backward(self._judges, None)
        self._judges_backward.d_output[...] = -1 / (rows * self._judges.weights.members)
        self._target_noise = self.kernels.zeros((1,), np.float32)
        self._target_moves = [
            self.kernels.bind("blend", slow.flat.view(-1), self.policy.networks[name].flat.view(-1), settings.polyak)
            for name, slow in self.targets.items()
        ]

    def explore(self, policy: ActorCriticPolicy, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        settings, shape = self.settings, (len(observations[0]), policy.codec.size)
        if self.steps < settings.learning_starts:
            return policy.codec.to_environment(self.exploring.uniform(-1, 1, shape))
        noise = self.exploring.normal(0, self.scheduled(settings.noise, settings.final_noise), shape)
        return policy.codec.to_environment(policy.greedy(observations) + noise)

    def update(self, times: int = 1) -> None:
        self._target_noise[...] = self.scheduled(self.settings.target_noise, self.settings.final_target_noise)
        super().update(times)

    def next_part(self) -> tuple[int, bool]:
        return 0, (self.updates + 1) % self.settings.policy_delay == 0

    def learn(self, batch: Batch, plan: Plan) -> Findings:
        findings = self._improve_critics(batch, plan)
        if plan.moves_actor:
            self._improve_actor(batch)
            for move in self._target_moves:
                move()
        return findings

    def _smoothed(self, actions: Array) -> Array:
        noise = self.launcher.draws.standard_normal(actions.shape, np.float32) * self._target_noise
        return (actions + noise.clip(-self.settings.target_noise_clip, self.settings.target_noise_clip)).clip(-1, 1)

    def _improve_critics(self, batch: Batch, plan: Plan) -> Findings:
        settings, features, library = self.settings, self.policy.features, self.kernels.library
        features.write(self._next_actor.input, batch.next_observations)
        next_actions = self._smoothed(library.tanh(self._next_actor()[0]))
        self._next_critics.input[...] = self._next_actor.input
        library.multiply(next_actions, settings.action_gain, out=self._next_critics.extra)
        next_values = self._next_critics()

        features.write(self._critics.input, batch.observations)
        library.multiply(batch.actions, settings.action_gain, out=self._critics.extra)
        slopes, findings = self.loss_slopes(batch, plan, self._critics()[..., 0], next_values, None)
        self._critics_backward.d_output[..., 0] = slopes
        self._critics_backward()
        self._critic_optimiser.step()
        return findings

    def _improve_actor(self, batch: Batch) -> None:
        """Uses the observations and the values that the critics' update left in their buffers."""
        stored_values = self._critics.output[: self._judges.weights.members, :, 0].sum(0)
        self._actor.input[...] = self._judges.input[...] = self._critics.input
        settings, outputs = self.settings, self._actor()[0]
        actions = self.kernels.library.tanh(outputs)
        self._judges.extra[...] = settings.action_gain * (self._smoothed(actions) if settings.wary_actor else actions)
        regrets = (self._judges()[..., 0].sum(0) - stored_values) / self._judges.weights.members
        if self.replay.regrets:
            self.replay.regrets.revise(batch.rows, regrets)
        self._judges_backward()
        climb = self._judges_backward.d_extra.sum(0) * (settings.action_gain * (1 - actions * actions))
        # Climbing finds only the nearest peak, so a stored action that the critics prefer draws the actor toward it.
        pull = (settings.imitation * regrets.clip(None, 0))[:, None] * (batch.actions - actions)
        restraint = 2 * settings.saturation_penalty * (outputs - outputs.clip(-_SATURATED, _SATURATED))
        self._actor_backward.d_output[0] = climb + (pull + restraint) / len(outputs)
        self._actor_backward()
        self._actor_optimiser.step()

    def optimiser_arrays(self) -> dict[str, Tensor]:
        return self._actor_optimiser.named("optimiser.actor") | self._critic_optimiser.named("optimiser.critics")
