"""Bias taken apart: by the size of the estimate, by position in the episode, and by where it is born.

Along an episode, `bias_t = -delta_t + gamma * bias_{t+1}`, where delta is the policy's own TD error. So `-delta_t`
is the bias born at step t, and the rest is propagated from later steps.
"""

from dataclasses import dataclass

import numpy as np

from harness.analysis.bias.steps import Steps
from harness.analysis.statistics import Mean

_BINS = 10
NEAR = 10
"""Steps that count as soon after, or as just before a termination."""


@dataclass(frozen=True)
class Decile:
    steps: int
    mean_estimate: float
    mean_discounted_return: float
    bias: Mean


@dataclass(frozen=True)
class StepRange:
    """The steps from `first` to `last` of each episode, counted from 0."""

    first: int
    last: int
    steps: int
    bias: Mean
    born: Mean


@dataclass(frozen=True)
class Origins:
    """The first three add up to the mean bias, and the second and third to `propagated`."""

    at_this_step: Mean
    soon_after: Mean
    far_ahead: Mean
    propagated: Mean
    before_termination: Mean
    busiest_step: StepRange


def calibration(steps: Steps) -> list[Decile]:
    """Equal estimates share a bin, so there may be fewer than ten."""
    edges = np.quantile(steps.estimates, np.arange(1, _BINS) / _BINS)
    bins = np.searchsorted(edges, steps.estimates)
    return [
        Decile(
            int(inside.sum()),
            steps.average(steps.estimates, inside),
            steps.average(steps.returns, inside),
            steps.mean(steps.errors, inside),
        )
        for inside in (bins == number for number in np.unique(bins))
    ]


def by_position(steps: Steps) -> list[StepRange]:
    end, born = int(steps.position.max()) + 1, _born(steps)
    width = -(-end // _BINS)
    return [_step_range(steps, born, first, min(first + width, end) - 1) for first in range(0, end, width)]


def origins(steps: Steps) -> Origins:
    before_termination = steps.mean(steps.inherited(np.maximum(steps.remaining - NEAR, 0)) * steps.terminates)
    born = _born(steps)
    # One estimate that is too high also makes the step before it look too low, so size alone cannot pick the step.
    errors, births = (np.bincount(steps.position, steps.weights * column) for column in (steps.errors, born))
    busiest = int((births * np.sign(errors[np.abs(errors).argmax()])).argmax())
    return Origins(
        at_this_step=steps.mean(born),
        soon_after=steps.mean(steps.inherited(1) - steps.inherited(NEAR + 1)),
        far_ahead=steps.mean(steps.inherited(NEAR + 1)),
        propagated=steps.mean(steps.inherited(1)),
        before_termination=before_termination,
        busiest_step=_step_range(steps, born, busiest, busiest),
    )


def _born(steps: Steps) -> np.ndarray:
    return steps.errors - steps.inherited(1)


def _step_range(steps: Steps, born: np.ndarray, first: int, last: int) -> StepRange:
    inside = (first <= steps.position) & (steps.position <= last)
    return StepRange(first, last, int(inside.sum()), steps.mean(steps.errors, inside), steps.mean(born, inside))
