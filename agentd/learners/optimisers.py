"""AdamW and RMSprop over flat buffers, equal to torch's."""

import math

import numpy as np
import torch
from torch import Tensor

from agentd.learners.networks import Weights
from agentd.learners.settings import DeepSettings

_ADAM_MEAN_DECAY = 0.9


class Optimiser:
    """Write into `gradient`, then `step`."""

    def __init__(self, weights: Weights, settings: DeepSettings) -> None:
        self.gradient = weights.zeros_like()
        self._mean, self._square = weights.zeros_like(), weights.zeros_like()
        self._count = torch.zeros((), dtype=torch.int64)
        self._counter = self._count.numpy()
        self._settings = settings
        self._adam = settings.optimiser == "adam"
        self._schedule = np.zeros(3, np.float32)
        if settings.max_gradient_norm:
            self._limit = weights.kernels.bind("limit_norm", self.gradient.flat.view(-1), settings.max_gradient_norm)
        self._descend = weights.kernels.bind(
            "descend",
            *(part.flat.view(-1) for part in (weights, self.gradient, self._mean, self._square)),
            _ADAM_MEAN_DECAY if self._adam else settings.square_decay,
            settings.square_decay,
            self._adam,
            settings.optimiser == "centred-rmsprop",
            self._schedule,
        )

    def step(self, rate: float) -> None:
        settings = self._settings
        if settings.max_gradient_norm:
            self._limit()
        self._counter[()] = count = self._counter.item() + 1
        epsilon, shrink = settings.optimiser_epsilon, 1 - rate * settings.weight_decay
        if self._adam:
            # Adam's bias corrections, folded into the rate and epsilon.
            correction = math.sqrt(1 - settings.square_decay**count)
            rate, epsilon = rate * correction / (1 - _ADAM_MEAN_DECAY**count), epsilon * correction
        self._schedule[:] = rate, epsilon, shrink
        self._descend()

    def named(self, prefix: str) -> dict[str, Tensor]:
        moments = self._mean.named(f"{prefix}.mean") | self._square.named(f"{prefix}.square")
        return moments | {f"{prefix}.count": self._count}
