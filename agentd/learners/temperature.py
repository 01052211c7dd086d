"""The weight of a Gaussian actor's entropy, tuned to keep that entropy at a goal (Haarnoja et al. 2018)."""

import math

from agentd.kernels import Kernels
from agentd.learners.optimisers import Optimiser
from agentd.targets import Array, library


class Temperature:
    def __init__(self, logarithm: Optimiser, kernels: Kernels, first: float, goal: float) -> None:
        self.optimiser, self._goal = logarithm, goal
        self._logarithm, self._slope = (
            kernels.view(part.flat[0, :1]) for part in (logarithm.weights, logarithm.gradient)
        )
        self._logarithm[...] = math.log(first)

    @property
    def weight(self) -> Array:
        return library(self._logarithm).exp(self._logarithm)

    def tune(self, log_densities: Array) -> None:
        self._slope[...] = -log_densities.mean() - self._goal
        self.optimiser.step()
