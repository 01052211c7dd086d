"""`DeepLearner._clone_by_autograd` for one branch of choices, with its gradient written out."""

import numpy as np

from agentd.learners.deep import DeepLearner
from agentd.learners.optimisers import Optimiser
from agentd.networks.fast import Backward
from agentd.replay.sampling import Batch
from agentd.targets import Array, library, maximum


class FastCloning:
    def __init__(self, learner: DeepLearner, optimiser: Optimiser) -> None:
        self._features, self._optimiser = learner.policy.features, optimiser
        self._now, self._following = learner.fast_pass(optimiser.weights), learner.fast_pass(optimiser.weights)
        self._backward = Backward(self._now, optimiser.gradient)
        self._rows = learner.kernels.from_host(np.arange(learner.settings.batch_size))

    def __call__(self, batch: Batch) -> tuple[Array, Array]:
        self._features.write(self._now.input, batch.observations)
        self._features.write(self._following.input, batch.next_observations)
        logits, next_logits = self._now()[0], self._following()[0]
        odds = library(logits).exp(logits - maximum(logits)[:, None])
        slopes = odds / odds.sum(1)[:, None]
        slopes[self._rows, batch.actions] -= 1
        self._backward.d_output[0] = slopes / len(slopes)
        self._backward()
        self._optimiser.step()
        return logits, next_logits
