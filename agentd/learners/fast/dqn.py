"""`DqnLearner.learn`, with its gradient written out."""

import numpy as np

from agentd.learners.deep import DeepLearner
from agentd.learners.fast.slopes import slopes
from agentd.learners.optimisers import Optimiser
from agentd.learners.turns import Findings, Turn
from agentd.networks.fast import Backward
from agentd.replay.sampling import Batch
from agentd.targets import Array, legal, maximum


class FastDqnUpdate:
    def __init__(self, learner: DeepLearner, optimisers: list[Optimiser]) -> None:
        self._learner, self._optimisers = learner, optimisers
        self._forwards = [learner.fast_pass(optimiser.weights) for optimiser in optimisers]
        self._backwards = list(map(Backward, self._forwards, (optimiser.gradient for optimiser in optimisers)))
        self._next_online = learner.fast_pass(learner.policy.networks["q"])
        self._next_target = learner.fast_pass(learner.targets["q"])
        self._rows = learner.kernels.from_host(np.arange(learner.settings.batch_size))

    def __call__(self, batch: Batch, turn: Turn) -> Findings:
        learner, forward, backward = self._learner, self._forwards[turn.member], self._backwards[turn.member]
        learner.policy.features.write(forward.input, batch.observations)
        learner.policy.features.write(self._next_target.input, batch.next_observations)

        def next_online() -> Array:
            self._next_online.input[...] = self._next_target.input
            return self._next_online()

        values, taken = forward()[0], (self._rows, batch.actions)
        estimates = values[taken]
        targets, findings = learner.td_targets(batch, turn, estimates, self._next_target(), next_online)
        if regrets := learner.replay.regrets:
            regrets.revise(batch.rows, maximum(legal(values, batch.illegal)) - estimates)
        backward.d_output[...] = 0
        backward.d_output[0][taken] = slopes(learner.settings.loss, estimates, targets)
        if turn.is_held:
            backward.d_output[...] += learner.unsupported_slopes(values[None], estimates - targets, batch)
        backward()
        self._optimisers[turn.member].step()
        return findings
