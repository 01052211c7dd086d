"""What to do about a bias, and what the two targets of an alternating algorithm have to do with it.

Each piece of advice is held to a planted fault in tests/planted_faults.py.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from agentd_client import AgentInfo
from harness.analysis.bias.measurement import NEGLIGIBLE, Advice, Bias, Verdict
from harness.analysis.episodes import Episode

_ADAPTIVE = "adaaq", "adaadqn", "adaaddpg"
# One step at a time: between a maximum and a minimum, a jump leaves as large a bias on the other side.
_LOWER_TARGET = {
    "q": "adaaq",
    **dict.fromkeys(["dqn", "ddqn", "adqn", "adaadqn"], "maxmin-dqn"),
    **dict.fromkeys(["ddpg", "addpg", "adaaddpg"], "td3"),
}
_HIGHER_TARGET = {"double-q": "adaaq", "td3": "adaaddpg"}
_MOST_ADVICE = 3
_LONGER = 4
# The tuned recipe ends at 0.03 or less.
_SMALL_NOISE = 0.03


def advised(bias: Bias, episodes: Sequence[Episode], info: AgentInfo, labels: Mapping[str, str] | None = None) -> Bias:
    """`labels` are those that an agent would get from the task that was played."""
    is_biased = bias.verdict in (Verdict.OVER, Verdict.UNDER)
    advice = list(_advice(bias, episodes, info, labels))[:_MOST_ADVICE] if is_biased else []
    return dataclasses.replace(bias, advice=advice, remarks=list(_remarks(bias, info)))


def _advice(
    bias: Bias, episodes: Sequence[Episode], info: AgentInfo, labels: Mapping[str, str] | None
) -> Iterator[Advice]:
    """The causes that can be seen come before the general remedies."""
    spec, steps = info.spec, info.stats.steps
    if labels and (flags := _other_task(spec.labels, labels)):
        reason = f"It learned its values on this task {flags}."
        yield Advice("other task", f"{reason} Judge it that way, or train a new agent on the task as it is here.", [])
    # Imported models have no schedule, and cannot be trained here.
    if not (goal := spec.settings.get("schedule_steps")):
        return
    if steps < goal:
        reason = f"This version has had {steps:,} of its {goal:,} steps."
        yield Advice("unfinished", f"{reason} Train on, and judge a later one.", ["--steps", str(goal)])
    if length := _deadline(episodes, bias):
        reason = f"Its episodes terminate at step {length:,}, and it does not see that coming."
        clock = "gymnasium.wrappers:TimeAwareObservation"
        yield _retrain("hidden clock", reason, "--max-steps", length, "--wrapper", clock)
    yield from _settings(bias, info)
    yield from _target(bias, info)
    if steps >= goal:
        yield _retrain("short run", "Its values may not have settled.", "--steps", _LONGER * steps)


def _settings(bias: Bias, info: AgentInfo) -> Iterator[Advice]:
    settings = info.spec.settings
    if settings.get("loss") == "huber":
        yield _retrain("huber loss", "Huber's loss discounts rare, large rewards.", "--set", "loss=mse")
    if bias.verdict is Verdict.UNDER and settings.get("final_target_noise", 0) > 2 * _SMALL_NOISE:
        reason = "The noise on its targets makes its values those of a noisy policy."
        yield _retrain("target noise", reason, "--set", f"final_target_noise={_SMALL_NOISE}")


def _target(bias: Bias, info: AgentInfo) -> Iterator[Advice]:
    algorithm = info.spec.algorithm
    if bias.verdict is Verdict.OVER:
        other = _LOWER_TARGET.get(algorithm)
        # td3 has the pessimistic target of the alternating pair, but maxmin-dqn has a new one.
        if other and (other == "maxmin-dqn" or not _targets_agree(bias)):
            yield _retrain("high target", "Its target favours values that are high by chance.", "--algo", other)
        return
    reason = "Its target favours values that are low by chance."
    if algorithm == "maxmin-dqn" and info.spec.settings["members"] > 2:
        yield _retrain("low target", reason, "--set", "members=2")
    elif algorithm in _HIGHER_TARGET:
        yield _retrain("low target", reason, "--algo", _HIGHER_TARGET[algorithm])


def _retrain(cause: str, reason: str, *flags: object) -> Advice:
    words = list(map(str, flags))
    return Advice(cause, f"{reason} Train a new agent with {' '.join(words)}.", words)


def _other_task(own: Mapping[str, str], played: Mapping[str, str]) -> str:
    """How the task was made in training, if not as now. Two names may mean one task, so only one name is compared."""
    if own.get("env") != played["env"]:
        return ""
    differences = [
        f"with {own[key]}" if key in own else f"without {played[key]}"
        for key in ("env_args", "wrapping")
        if own.get(key) != played.get(key)
    ]
    return " and ".join(differences)


def _deadline(episodes: Sequence[Episode], bias: Bias) -> int | None:
    """The step at which most episodes terminate and none goes on, if the estimates stay level up to it."""
    ended = [episode for episode in episodes if episode.terminated]
    length = max(len(episode.rewards) for episode in episodes)
    last = [episode for episode in ended if len(episode.rewards) == length]
    if not bias.mean_estimate or length < 10 or len(last) < max(3, len(episodes) / 2):
        return None
    # At a last step, the right estimate is the reward.
    surprise = sum(episode.estimates[-1] - episode.rewards[-1] for episode in last) / len(last)
    return length if surprise / bias.mean_estimate > 0.5 and surprise * (bias.mean or 0) > 0 else None


def _targets_agree(bias: Bias) -> bool:
    """Whether their gap would be negligible even if it recurred at every step ahead."""
    if bias.target_gap is None:
        return False
    steps_ahead = 1 / (1 - bias.gamma) if bias.gamma < 1 else bias.steps / bias.episodes
    size = max(abs(bias.mean_discounted_return or 0), abs(bias.mean_estimate or 0))
    return abs(bias.target_gap.mean) * steps_ahead < NEGLIGIBLE * size


def _remarks(bias: Bias, info: AgentInfo) -> Iterator[str]:
    share, run = info.stats.optimistic_share, info.stats.choice_run_length
    if info.stats.updates and _targets_agree(bias):
        yield (
            "The two targets barely differ: their gap, added up over the steps ahead, is under "
            f"{NEGLIGIBLE:.0%} of the values. So the choice between them matters little here."
        )
    # A fair coin gives each half of the time, two in a row on average.
    if info.spec.algorithm in _ADAPTIVE and share and run and abs(share - 0.5) <= 0.05 and abs(run - 2) <= 0.2:
        yield (
            f"The choice between the two targets looks like a coin flip: {share:.0%} were optimistic, with "
            f"{run:.1f} of a kind in a row on average."
        )
