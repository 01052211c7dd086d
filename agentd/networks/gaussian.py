"""A Gaussian actor's outputs as a distribution over controls, squashed by tanh (Haarnoja et al. 2018)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from agentd.targets import Array, library

_LOWEST_LOG_DEVIATION, _HIGHEST_LOG_DEVIATION = -5, 2


def shaken(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """A draw before tanh, and the log deviations. `outputs` is [rows, 2 * controls], and `noise` standard normal."""
    module, size = library(outputs), noise.shape[1]
    share = (module.tanh(outputs[:, size:]) + 1) / 2
    log_deviations = _LOWEST_LOG_DEVIATION + (_HIGHEST_LOG_DEVIATION - _LOWEST_LOG_DEVIATION) * share
    return outputs[:, :size] + module.exp(log_deviations) * noise, log_deviations


def explored(outputs: Array, noise: Array, is_gaussian: bool) -> Array:
    """Controls to explore with. An actor that gives no deviations has the noise added after its tanh."""
    module = library(outputs)
    return module.tanh(shaken(outputs, noise)[0]) if is_gaussian else module.tanh(outputs) + noise


def squashed(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Controls, and the log density of each row of them."""
    drawn, log_deviations = shaken(outputs, noise)
    # log(1 - tanh^2), in a form that stays finite.
    log_slopes = 2 * (math.log(2) - drawn - functional.softplus(-2 * drawn))
    return drawn.tanh(), (-(noise**2 + math.log(2 * math.pi)) / 2 - log_deviations - log_slopes).sum(1)


class LogTemperature(nn.Module):
    """The weight of entropy, as a network that ignores its input."""

    def __init__(self) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(1, dtype=torch.float32))

    def forward(self, *ignored: Tensor | None) -> Tensor:
        return self.value
