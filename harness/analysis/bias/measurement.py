"""From episodes to the whole account of their bias, and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from agentd_client.records import AgentSpec
from harness.analysis.bias import breakdown
from harness.analysis.bias.exact import Exact
from harness.analysis.bias.steps import TAIL_WEIGHT, Steps, horizon
from harness.analysis.episodes import Episode
from harness.analysis.statistics import Interval, Mean, samples_needed

# As shares of the returns' mean size. The rewards missing from a return's end could fake a bias below the first.
NEGLIGIBLE, TOLERATED = 2 * TAIL_WEIGHT, 0.05
_FEWEST_EPISODES = 5


class Verdict(StrEnum):
    OVER = "overestimates"
    UNDER = "underestimates"
    CALIBRATED = "calibrated"
    TOO_FEW = "too few episodes to tell"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Advice:
    cause: str
    text: str
    flags: list[str]
    """For `harness train`, in place of any that the agent was trained with."""


@dataclass(frozen=True)
class Bias:
    """Over all the steps measured. With none, the figures are None and `note` says why."""

    mean: float | None
    ci: Interval | None
    mean_estimate: float | None
    mean_discounted_return: float | None
    gamma: float
    steps: int
    note: str
    verdict: Verdict = Verdict.CANNOT_TELL
    episodes: int = 0
    normalised: Mean | None = None
    spread: float | None = None
    overestimated_share: Mean | None = None
    estimators: dict[str, Mean] = field(default_factory=dict)
    target_gap: Mean | None = None
    calibration: list[breakdown.Decile] = field(default_factory=list)
    by_position: list[breakdown.StepRange] = field(default_factory=list)
    origins: breakdown.Origins | None = None
    exact: Exact | None = None
    estimate: str = "Q"
    """What the agent estimates: "Q", or "V" if it values states alone."""
    episodes_needed: int | None = None
    """About how many would give a verdict, if these were too few."""
    remarks: list[str] = field(default_factory=list)
    """On the two targets of an algorithm that alternates."""
    advice: list[Advice] = field(default_factory=list)


def values_states(algorithm: str) -> bool:
    """Whether such an agent gives V(s) in place of Q(s, a)."""
    return algorithm in ("sb3-ppo", "sb3-a2c")


def measure_agent(
    episodes: Sequence[Episode], spec: AgentSpec, exact: Exact | None = None, tail: float = 0.025
) -> Bias:
    """Allows for what this kind of agent estimates."""
    settings, coefficient = spec.settings, spec.settings.get("entropy_coefficient")
    entropy = "its temperature" if spec.algorithm == "sac" else f"{coefficient:.3g}" if coefficient else ""
    of_states = values_states(spec.algorithm)
    return measure(episodes, settings["gamma"], settings.get("clip_rewards", False), exact, entropy, of_states, tail)


def measure(
    episodes: Sequence[Episode],
    gamma: float,
    clipped: bool = False,
    exact: Exact | None = None,
    entropy: str = "",
    of_states: bool = False,
    tail: float = 0.025,
) -> Bias:
    """`clipped` says that the agent estimates rewards clipped to [-1, 1], and `entropy` what they gain for each nat.

    `tail` is the chance that the mean's interval misses on each side.
    """
    steps, estimate = Steps(episodes, gamma, clipped), "V" if of_states else "Q"
    if not len(steps):
        needs = "to their end" if gamma == 1 else f"for {horizon(gamma):,} steps"
        note = f"cannot tell: episodes are cut at {steps.cut:,} steps, but gamma {gamma:g} needs them to run {needs}"
        verdict = _exact_verdict(exact, 0) if exact else Verdict.CANNOT_TELL
        return Bias(None, None, None, None, gamma, 0, note, verdict, exact=exact, estimate=estimate)

    notes = []
    if steps.usable < episodes[0].limit:
        notes.append(f"episodes are cut at {steps.cut:,} steps, so only each one's first {steps.usable:,} count")
    if steps.weights.max() > 1:
        notes.append("steps are weighted to make up for episodes that were cut early")
    if clipped:
        notes.append("its rewards are clipped to [-1, 1], as the agent learned them")
    if entropy:
        notes.append(
            f"its Q values are a random policy's and add {entropy} times its entropy to each later reward, "
            "which these greedy returns lack, so the bias is not all error"
        )
    if of_states:
        notes.append(
            "it estimates V(s) in place of Q(s, a), and for the random policy that it trained, "
            "so the bias of these greedy returns is not all error"
        )
    overall, measured = steps.mean(steps.errors, tail=tail), int((steps.position == 0).sum())
    mean, ci = overall.mean, overall.ci
    size = steps.average(np.abs(steps.returns))
    sampled = _verdict(ci, size) if ci and measured >= _FEWEST_EPISODES else Verdict.TOO_FEW
    # The gap at one observation belongs to the target of the step before it.
    later = steps.position > 0
    has_gaps = any(episode.gaps for episode in episodes) and later.any()
    return Bias(
        mean=mean,
        ci=ci,
        mean_estimate=steps.average(steps.estimates),
        mean_discounted_return=steps.average(steps.returns),
        gamma=gamma,
        steps=len(steps),
        note="; ".join(notes),
        verdict=_exact_verdict(exact, size) if exact else sampled,
        episodes=measured,
        normalised=Mean(mean / size, ci and (ci[0] / size, ci[1] / size)) if size > 1e-100 else None,
        spread=math.sqrt(steps.average(np.square(steps.errors - mean))),
        overestimated_share=_share(steps.mean(steps.errors > 0)),
        estimators={
            name: steps.mean(steps.pick(episode.estimators[name] for episode in episodes) - steps.returns)
            for name in episodes[0].estimators
        },
        target_gap=steps.mean(gamma * steps.pick(episode.gaps for episode in episodes), later) if has_gaps else None,
        calibration=breakdown.calibration(steps),
        by_position=breakdown.by_position(steps),
        origins=breakdown.origins(steps),
        exact=exact,
        estimate=estimate,
        episodes_needed=_episodes_needed(steps, measured, size) if sampled is Verdict.TOO_FEW and not exact else None,
    )


def _episodes_needed(steps: Steps, measured: int, size: float) -> int | None:
    # This interval reaches one standard error to each side.
    found = steps.mean(steps.errors, tail=0.16)
    if found.ci is None:
        return None
    spread = (found.ci[1] - found.ci[0]) / 2 * math.sqrt(measured)
    distance = max(abs(found.mean) - NEGLIGIBLE * size, TOLERATED * size - abs(found.mean))
    needed = samples_needed(distance, spread, measured)
    return needed and max(needed, _FEWEST_EPISODES)


def _verdict(interval: Interval, size: float) -> Verdict:
    low, high = interval
    if low > NEGLIGIBLE * size:
        return Verdict.OVER
    if high < -NEGLIGIBLE * size:
        return Verdict.UNDER
    return Verdict.CALIBRATED if max(-low, high) <= TOLERATED * size else Verdict.TOO_FEW


def _exact_verdict(exact: Exact, size: float) -> Verdict:
    played = exact.along_episodes
    return _verdict((played.policy_error, played.policy_error), max(size, abs(played.policy_value)))


def _share(share: Mean) -> Mean:
    return Mean(share.mean, share.ci and (max(0.0, share.ci[0]), min(1.0, share.ci[1])))
