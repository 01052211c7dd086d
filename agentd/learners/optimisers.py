"""AdamW and RMSprop over flat buffers, equal to torch's."""

import torch
from torch import Tensor

from agentd.learners.kernels import Kernels
from agentd.learners.kernels.portable import Method
from agentd.learners.networks import Weights
from agentd.learners.settings import DeepSettings
from agentd.targets import Array

_ADAM_MEAN_DECAY = 0.9


class Optimiser:
    """Write into `gradient`, then `step`. All its state is with the weights, so a CUDA graph can repeat a step."""

    def __init__(
        self, weights: Weights, settings: DeepSettings, kernels: Kernels, rate: float, rate_share: Array
    ) -> None:
        """Each step's learning rate is `rate` times the one number then in `rate_share`."""
        self.gradient = weights.zeros_like()
        self._mean, self._square = weights.zeros_like(), weights.zeros_like()
        self._count = weights.flat.new_zeros((), dtype=torch.int64)
        self._counter = kernels.view(self._count.view(1))
        adam = settings.optimiser == "adam"
        method = Method(
            rate,
            _ADAM_MEAN_DECAY if adam else settings.square_decay,
            settings.square_decay,
            settings.optimiser_epsilon,
            settings.weight_decay,
            momentum=adam,
            centred=settings.optimiser == "centred-rmsprop",
        )
        buffers = [part.flat.view(-1) for part in (weights, self.gradient, self._mean, self._square)]
        most = settings.max_gradient_norm
        self._limit = kernels.bind("limit_norm", buffers[1], most) if most else None
        self._descend = kernels.bind("descend", *buffers, self._counter, rate_share, method)

    def step(self) -> None:
        if self._limit:
            self._limit()
        self._counter += 1
        self._descend()

    def named(self, prefix: str) -> dict[str, Tensor]:
        moments = self._mean.named(f"{prefix}.mean") | self._square.named(f"{prefix}.square")
        return moments | {f"{prefix}.count": self._count}
