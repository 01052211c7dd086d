"""The parts of `Learner.diagnostics` that every family works out alike. The proto's `Stats` defines them."""


def widen_value_bound(diagnostics: dict[str, float], reward_size: float, gamma: float) -> None:
    """Makes `value_bound` cover a reward of this size, paid for ever."""
    if gamma < 1:
        diagnostics["value_bound"] = max(diagnostics.get("value_bound", 0.0), reward_size / (1 - gamma))


def with_run_length(recent: dict[str, float], targets: int) -> dict[str, float]:
    """Learners average `runs_per_target`, since a mean of lengths would never count the run in progress."""
    diagnostics = dict(recent)
    if (rate := diagnostics.pop("runs_per_target", None)) is not None:
        diagnostics["choice_run_length"] = 1 / max(rate, 1 / max(targets, 1))
    return diagnostics
