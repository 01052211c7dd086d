"""`ActorCriticLearner.learn` for Box actions, with its gradients written out."""

from collections.abc import Callable
from functools import cached_property

from agentd.learners.anchors import cloning, freedom
from agentd.learners.deep import DeepLearner
from agentd.learners.fast.slopes import slopes
from agentd.learners.losses import SATURATED
from agentd.learners.optimisers import Optimiser
from agentd.learners.temperature import Temperature
from agentd.learners.turns import Findings, Turn
from agentd.networks.fast import Backward, Forward
from agentd.networks.gaussian import Draw
from agentd.replay.sampling import Batch
from agentd.targets import Array


class FastActorCriticUpdate:
    def __init__(
        self,
        learner: DeepLearner,
        actor: Optimiser,
        critics: Optimiser,
        temperature: Temperature | None,
        smoothed: Callable[[Array], Array],
        drawn: Callable[[Array], Draw],
    ) -> None:
        self._temperature, self._drawn, self._size = temperature, drawn, learner.policy.codec.size
        self._learner, self._actor_optimiser, self._critic_optimiser, self._smoothed = learner, actor, critics, smoothed
        self._next_actor = learner.fast_pass(learner.targets.get("actor", actor.weights))
        self._next_critics = learner.fast_pass(learner.targets["critics"])
        self._actor, self._critics = learner.fast_pass(actor.weights), learner.fast_pass(critics.weights)
        self._actor_backward = Backward(self._actor, actor.gradient)
        self._critics_backward = Backward(self._critics, critics.gradient)
        self._judges = learner.fast_pass(critics.weights.member(0)) if learner.rule.climbs == "first" else self._critics
        self._judges_backward = Backward(self._judges, None)
        self._judges_backward.d_output[...] = -1 / (learner.settings.batch_size * self._judges.weights.members)

    def __call__(self, batch: Batch, turn: Turn) -> Findings:
        learner, gain = self._learner, self._learner.settings.action_gain
        features, library = learner.policy.features, learner.kernels.library
        features.write(self._next_actor.input, batch.next_observations)
        self._next_critics.input[...] = self._next_actor.input
        next_controls = library.tanh(self._next_actor()[0, :, : self._size])
        library.multiply(self._smoothed(next_controls), gain, out=self._next_critics.extra)

        features.write(self._critics.input, batch.observations)
        library.multiply(batch.actions, gain, out=self._critics.extra)
        estimates = self._critics()[..., 0]
        mean = estimates.sum(0) / len(estimates)
        targets, findings = learner.td_targets(batch, turn, mean, self._next_critics(), self._next_online_values)
        self._critics_backward.d_output[..., 0] = slopes(learner.settings.loss, estimates, targets)
        self._critics_backward()
        self._critic_optimiser.step()
        if turn.moves_actor:
            judges = self._judges.weights.members
            self._improve_actor(batch, turn, self._critics.input, estimates[:judges].sum(0) / judges)
        return findings

    @cached_property
    def _next_online(self) -> Forward:
        """Only users' rules ask for it."""
        return self._learner.fast_pass(self._critic_optimiser.weights)

    def _next_online_values(self) -> Array:
        self._next_online.input[...], self._next_online.extra[...] = self._next_critics.input, self._next_critics.extra
        return self._next_online()

    def _improve_actor(self, batch: Batch, turn: Turn, features: Array, stored_values: Array) -> None:
        learner, settings = self._learner, self._learner.settings
        self._actor.input[...] = self._judges.input[...] = features
        outputs = self._actor()[0]
        means, rows = outputs[:, : self._size], len(outputs)
        actions, temperature = learner.kernels.library.tanh(means), None if turn.is_held else self._temperature
        if temperature:
            judged = (draw := self._drawn(outputs)).controls
        else:
            judged = self._smoothed(actions) if settings.wary_actor else actions
        self._judges.extra[...] = settings.action_gain * judged
        regrets = self._judges()[..., 0].sum(0) / self._judges.weights.members - stored_values
        leads = learner.revise_regrets(batch, regrets)
        self._judges_backward()
        climb = self._judges_backward.d_extra.sum(0) * settings.action_gain
        if temperature:
            climb, by_spreads = draw.slopes(climb, temperature.weight / rows)
            temperature.tune(draw.log_densities())
        else:
            climb, by_spreads = climb * (1 - actions * actions), 0
        pull = (settings.imitation * leads)[:, None] * (actions - batch.actions)
        restraint = 2 * settings.saturation_penalty * (means - means.clip(-SATURATED, SATURATED))
        slope = climb + (pull + restraint) / rows
        if turn.is_held:
            cloned = cloning(-regrets, learner.hold, actions.shape[1])[:, None] * (actions - batch.actions)
            slope = freedom(learner.hold) * slope + cloned / rows
        self._actor_backward.d_output[0, :, : self._size] = slope
        self._actor_backward.d_output[0, :, self._size :] = by_spreads
        self._actor_backward()
        self._actor_optimiser.step()
