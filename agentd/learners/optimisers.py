"""AdamW and RMSprop over flat buffers, equal to torch's."""

from functools import cached_property

import torch
from torch import Tensor

from agentd.algorithms.settings import DeepSettings
from agentd.kernels import Kernels
from agentd.kernels.portable import Descent
from agentd.learners.sharing import SharedStep, layers_after_convolutions
from agentd.networks.weights import Weights
from agentd.targets import Array

_ADAM_MEAN_DECAY = 0.9


class Optimiser:
    """All its state is with the weights, so a CUDA graph can repeat a step."""

    @torch.inference_mode(False)  # as in `Weights.zeros`
    def __init__(
        self, weights: Weights, settings: DeepSettings, kernels: Kernels, rate: float, rate_share: Array
    ) -> None:
        """Each step's learning rate is `rate` times the one number then in `rate_share`."""
        self.weights, self.gradient = weights, weights.zeros_like()
        self._mean, self._square = weights.zeros_like(), weights.zeros_like()
        self._count = weights.flat.new_zeros((), dtype=torch.int64)
        self._counter = kernels.view(self._count.view(1))
        adam = settings.optimiser == "adam"
        descent = Descent(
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
        self._descend = kernels.bind("descend", *buffers, self._counter, rate_share, descent)
        shared = descent._replace(rate=rate * settings.shared_rate, weight_decay=0.0)
        self._shared_steps = {
            layer: SharedStep(weights, self.gradient, layer, grid, kernels, (self._counter, rate_share, shared))
            for layer, grid in layers_after_convolutions(weights).items()
            if settings.shared_rate
        }

    @cached_property
    def _slots(self) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """The modules' parameters, and the place of each one's gradient."""
        pairs = [
            (module.get_parameter(name), gradient[member])
            for member, module in enumerate(self.weights.modules)
            for name, gradient in self.gradient.parameters.items()
        ]
        return tuple(zip(*pairs, strict=True))  # type: ignore[return-value]

    def minimise(self, loss: Tensor) -> None:
        """One step down a loss that was computed by calling `weights`. No other network gets a gradient."""
        parameters, places = self._slots
        for place, gradient in zip(places, torch.autograd.grad(loss, parameters, materialize_grads=True), strict=True):
            place.copy_(gradient)
        self.step()

    def step(self) -> None:
        """One step down what has been written into `gradient`."""
        if self._limit:
            self._limit()
        self._counter += 1
        self._descend()
        for shared_step in self._shared_steps.values():
            shared_step()

    def named(self, prefix: str) -> dict[str, Tensor]:
        moments = self._mean.named(f"{prefix}.mean") | self._square.named(f"{prefix}.square")
        for layer, shared_step in self._shared_steps.items():
            moments |= {f"{prefix}.shared.{layer}.{name}": array for name, array in shared_step.state.items()}
        return moments | {f"{prefix}.count": self._count}
