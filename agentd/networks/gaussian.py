"""A Gaussian actor's outputs as a distribution over controls, squashed by tanh (Haarnoja et al. 2018)."""

import math

import torch
from torch import Tensor, nn

from agentd.targets import Array, library

_LOWEST_LOG_DEVIATION, _HIGHEST_LOG_DEVIATION = -5, 2
_HALF_SPAN = (_HIGHEST_LOG_DEVIATION - _LOWEST_LOG_DEVIATION) / 2


class Draw:
    """From `outputs`, [rows, 2 * controls], and standard normal `noise`."""

    def __init__(self, outputs: Array, noise: Array) -> None:
        module, size = library(outputs), noise.shape[1]
        self._noise, self._spreads = noise, module.tanh(outputs[:, size:])
        self._log_deviations = _LOWEST_LOG_DEVIATION + _HALF_SPAN * (self._spreads + 1)
        self._shifts = module.exp(self._log_deviations) * noise
        self._unsquashed = outputs[:, :size] + self._shifts
        self.controls = module.tanh(self._unsquashed)

    def log_densities(self) -> Array:
        """One for each row."""
        module, sizes = library(self.controls), abs(self._unsquashed)
        # log(1 - tanh^2), in a form that stays finite.
        log_slopes = 2 * (math.log(2) - sizes - module.log1p(module.exp(-2 * sizes)))
        return (-(self._noise**2 + math.log(2 * math.pi)) / 2 - self._log_deviations - log_slopes).sum(1)

    def slopes(self, by_controls: Array, by_log_densities: Array) -> tuple[Array, Array]:
        """From a loss's slopes by those two, its slopes by the first and the second half of the outputs."""
        by_means = by_controls * (1 - self.controls**2) + 2 * by_log_densities * self.controls
        return by_means, (by_means * self._shifts - by_log_densities) * (_HALF_SPAN * (1 - self._spreads**2))


def explored(outputs: Array, noise: Array, sets_own_noise: bool) -> Array:
    """Controls to explore with. Unless the actor scales the noise itself, that is added after its tanh."""
    if sets_own_noise:
        return Draw(outputs, noise).controls
    return library(outputs).tanh(outputs[:, : noise.shape[1]]) + noise


class LogTemperature(nn.Module):
    """The weight of entropy, as a network that ignores its input."""

    def __init__(self) -> None:
        super().__init__()
        self.value = nn.Parameter(torch.zeros(1, dtype=torch.float32))

    def forward(self, *ignored: Tensor | None) -> Tensor:
        return self.value
