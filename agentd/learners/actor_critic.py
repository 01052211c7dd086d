"""The actor-critic family: an actor, and critics that all learn one shared target."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from agentd.algorithms.blueprints import Blueprint
from agentd.algorithms.settings import ActorCriticSettings
from agentd.learners import losses
from agentd.learners.actor_critic_policy import ActorCriticPolicy
from agentd.learners.anchors import cloning, freedom
from agentd.learners.base import Arrays, Exploration
from agentd.learners.deep import DeepLearner
from agentd.learners.fast.actor_critic import FastActorCriticUpdate
from agentd.learners.fast.slopes import SLOPES
from agentd.learners.temperature import Temperature
from agentd.learners.turns import Findings, Pace, Turn
from agentd.networks import gaussian
from agentd.networks.weights import Template, Weights
from agentd.replay.sampling import Batch
from agentd.targets import Array, legal
from agentd_client.layout import Observations

# A pretrained agent is taken to be on a real plant, and explores with this share of the noise.
_GENTLE_NOISE = 1 / 3
# A log supports a horizon of this many steps for each unit of the root of its own.
_HORIZON_PER_ROOT, _SHORTEST_HORIZON = 1 / 4, 10
# Cloning is plain regression. At the actor's usual rate, it ends too rough for a sensitive plant.
_CLONING_HASTE = 6


class ActorCriticLearner(DeepLearner):
    policy_type = ActorCriticPolicy
    policy: ActorCriticPolicy
    settings: ActorCriticSettings

    def __init__(self, blueprint: Blueprint, device: torch.device) -> None:
        super().__init__(blueprint, device)
        settings, networks = self.settings, self.policy.networks
        if not settings.target_actor:
            del self.targets["actor"]
        self._target_noise = self.kernels.zeros((1,), np.float32)
        self._target_moves = [
            self.kernels.bind("blend", slow.flat.view(-1), networks[name].flat.view(-1), settings.polyak)
            for name, slow in self.targets.items()
        ]
        self._actor_share = self.kernels.zeros((1,), np.float64)
        self._actor = self.add_optimiser("actor", networks["actor"], settings.actor_learning_rate, self._actor_share)
        self._critics = self.add_optimiser("critics", networks["critics"], settings.learning_rate)
        self._temperature: Temperature | None = None
        if settings.actor == "gaussian":
            logarithm = Weights.zeros(Template(gaussian.LogTemperature, 0), 1, device)
            tuner = self.add_optimiser("temperature", logarithm, settings.learning_rate, self._actor_share)
            entropy = settings.target_entropy * self.policy.codec.size
            self._temperature = Temperature(tuner, self.kernels, settings.temperature, entropy)
        self._improve: Callable[[Batch, Turn], Findings] = self._improve_by_autograd
        if self.is_fast:
            self._improve = FastActorCriticUpdate(
                self, self._actor, self._critics, self._temperature, self._smoothed, self._drawn
            )

    @cached_property
    def _judges(self) -> Weights:
        return self.judging(self.policy.networks["critics"])

    @cached_property
    def _next_critics(self) -> Weights:
        return self.judging(self.targets["critics"])

    @cached_property
    def _next_actor(self) -> Weights:
        return self.judging(self.targets.get("actor", self.policy.networks["actor"]))

    def suits_fast_update(self) -> bool:
        is_plain = not (self.rule.is_soft or self.policy.codec.is_mixed)
        return is_plain and self.rule.climbs != "min" and self.settings.loss in SLOPES

    def exploration(self, policy: ActorCriticPolicy) -> Exploration:
        settings, share = self.settings, _GENTLE_NOISE if policy.anchor else 1
        if self.steps < settings.learning_starts and not self.has_head_start:
            return Exploration(chance=1.0, is_blind=True)
        # The noise's deviation serves as the chance of a random choice.
        deviation = share * self.scheduled(settings.noise, settings.final_noise)
        return Exploration(deviation, 1 if policy.sets_own_noise else deviation)

    def explore(self, policy: ActorCriticPolicy, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        exploration, codec, rows = self.exploration(policy), policy.codec, len(observations[0])
        if exploration.is_blind:
            controls = self.exploring.uniform(-1, 1, (rows, codec.size))
        else:
            noise = self.exploring.normal(0, exploration.noise, (rows, codec.size))
            controls = gaussian.explored(policy.run("actor", observations), noise, policy.sets_own_noise)
        picks = policy.best_picks(observations, controls.clip(-1, 1), masks) if codec.is_mixed else None
        if picks is not None:
            wild = self.exploring.random(len(picks)) < exploration.chance
            picks = np.where(wild, codec.choices.random(self.exploring, rows, masks), picks)
        return codec.to_environment(controls, picks)

    @property
    def _gamma_of_log(self) -> float:
        """Far ahead, a short log's noise drowns what an action did (Jiang et al. 2015)."""
        horizon = max(_SHORTEST_HORIZON, _HORIZON_PER_ROOT * math.sqrt(len(self.replay)))
        return min(self.settings.gamma, 1 - 1 / horizon)

    def pretraining_updates(self) -> int:
        usual = super().pretraining_updates()
        return usual + usual // 2 * (self._gamma_of_log < self.settings.gamma)

    def learn_from_log(self, done: int, total: int) -> int:
        """The actor learns with the horizon that the log supports. The critics then go on to the true one."""
        if self._gamma_of_log == self.settings.gamma:
            return self.run_stage(done, total, actor_haste=_CLONING_HASTE)
        if done < (first := total - total // 2):
            return self.run_stage(done, first, self._gamma_of_log, _CLONING_HASTE)
        return self.run_stage(done - first, total - first)

    def online_pace(self, scheduled: float, refilled: float) -> Pace:
        # An import lacks the log that would hold its actor, so that waits for the critics to see what actions do.
        if self.policy.anchor:
            return Pace(scheduled, scheduled * refilled**4)
        return super().online_pace(scheduled, refilled)

    def before_updates(self, pace: Pace) -> None:
        self._actor_share[...] = pace.actor_rate_share
        # Smoothing must not reach past the actions that have been tried.
        share = _GENTLE_NOISE * (1 - self.policy.hold) if self.policy.anchor else 1
        self._target_noise[...] = share * self.scheduled(self.settings.target_noise, self.settings.final_target_noise)

    def arrays(self) -> Arrays:
        temperature = self._temperature.optimiser.weights.named("temperature") if self._temperature else {}
        return {**super().arrays(), **temperature}

    def next_part(self) -> tuple[int, bool]:
        return 0, (self.updates + 1) % self.settings.policy_delay == 0

    def learn(self, batch: Batch, turn: Turn) -> Findings:
        findings = self._improve(batch, turn)
        if turn.moves_actor:
            for move, (name, slow) in zip(self._target_moves, self.targets.items(), strict=True):
                move()
                slow.copy_untrained_from(self.policy.networks[name])
        return findings

    def _improve_by_autograd(self, batch: Batch, turn: Turn) -> Findings:
        features, codec, gain = self.policy.features, self.policy.codec, self.settings.action_gain
        observations, next_observations = features.tensor(batch.observations), features.tensor(batch.next_observations)
        controls, picks = codec.parts(torch.as_tensor(batch.actions))
        values = self._critics.weights(observations, gain * controls)
        estimates = codec.choices.chosen(values, picks)

        with torch.no_grad():
            outputs = self._next_actor(next_observations)[0]
            if self._temperature and self.rule.is_soft:
                draw = self._drawn(outputs)
                next_controls = draw.controls
                bonus = -torch.as_tensor(self._temperature.weight) * draw.log_densities()[:, None]
            else:
                next_controls, bonus = self._smoothed(outputs[:, : codec.size].tanh()), outputs.new_zeros(1)
            targets, findings = self.td_targets(
                batch,
                turn,
                self.array(estimates.mean(0)),
                self.array(self._next_critics(next_observations, gain * next_controls) + bonus),
                lambda: self.array(self._judges(next_observations, gain * next_controls) + bonus),
            )
        self._critics.minimise(
            self.td_loss(estimates, targets) + self.unsupported_loss(values, estimates, targets, batch, turn)
        )

        if turn.moves_actor:
            self._improve_actor(batch, turn, observations, controls, self._climbed(estimates.detach()))
        return findings

    def _improve_actor(
        self, batch: Batch, turn: Turn, observations: Tensor, stored: Tensor, stored_values: Tensor
    ) -> None:
        settings, codec = self.settings, self.policy.codec
        outputs = self._actor.weights(observations)[0]
        means = anchored = outputs[:, : codec.size]
        if turn.is_held:
            # Only a share of the usual gradient reaches the means. Cloning supplies the rest.
            means = means.detach().lerp(means, freedom(torch.as_tensor(self.hold)))
        # Entropy would pull the actor away from a log whose actions lie at their bounds.
        temperature = None if turn.is_held else self._temperature
        controls = (draw := self._drawn(outputs)).controls if temperature else means.tanh()
        if settings.wary_actor and not temperature:
            controls = controls + (self._smoothed(controls) - controls).detach()
        judged = self._climbed(self._judges(observations, settings.action_gain * controls))
        values = codec.choices.best(legal(judged, None if batch.illegal is None else torch.as_tensor(batch.illegal)))
        leads = torch.as_tensor(self.revise_regrets(batch, self.array(values - stored_values)))

        loss = settings.imitation * losses.imitation(means, stored, leads) - values
        loss = loss + settings.saturation_penalty * losses.saturation(means)
        if turn.is_held:
            pulls = cloning((stored_values - values).detach(), torch.as_tensor(self.hold), codec.size)
            loss = loss + losses.imitation(anchored, stored, pulls)
        if temperature:
            log_densities = draw.log_densities()
            loss = loss + torch.as_tensor(temperature.weight) * log_densities
            temperature.tune(self.array(log_densities))
        self._actor.minimise(loss.mean())

    def _climbed(self, critics: Tensor) -> Tensor:
        climbs = self.rule.climbs
        return critics.mean(0) if climbs == "mean" else critics[0] if climbs == "first" else critics.amin(0)

    def _drawn(self, outputs: Array) -> gaussian.Draw:
        noise = self.launcher.draws.standard_normal((len(outputs), self.policy.codec.size), np.float32)
        return gaussian.Draw(outputs, noise if isinstance(outputs, np.ndarray) else torch.as_tensor(noise))

    def _smoothed(self, controls: Array) -> Array:
        noise = self.launcher.draws.standard_normal(tuple(controls.shape), np.float32) * self._target_noise
        noise = noise.clip(-self.settings.target_noise_clip, self.settings.target_noise_clip)
        return (controls + (noise if isinstance(controls, np.ndarray) else torch.as_tensor(noise))).clip(-1, 1)
