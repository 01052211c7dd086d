"""Scores and bias as tables on standard output, within 80 columns."""

from collections.abc import Iterable, Sequence

from agentd.common.terminal import number, output, print_table, say
from agentd_client import Agent
from harness.analysis.bias import Bias
from harness.analysis.bias.breakdown import NEAR, Origins
from harness.analysis.bias.exact import Exact
from harness.analysis.bias.measurement import TOLERATED, Verdict
from harness.analysis.bias.streamed import Streamed
from harness.analysis.statistics import Mean
from harness.report.amounts import amount, plural, with_interval
from harness.running.evaluation import Evaluation

Texts = tuple[str, ...]

_MEAN_COLUMNS = ["", ">mean", ">95% interval"]
_NO_INTERVAL = "needs 2 episodes"


def print_evaluation(result: Evaluation, others: Sequence[str], *, in_full: bool) -> None:
    """The score with a summary of the bias or, `in_full`, all of the bias."""
    name = result.agent.partition("@")[0]
    who = f"the shipped policy {name}" if result.shipped else _reference(name, result.version)
    episodes = len(result.returns)
    say(f"Agent: {who} ({result.algorithm}, {result.trained_steps:,} steps)", output)
    where = f"{result.served} at {result.env}" if result.served else result.env
    seed = "which may not repeat" if result.seed is None else f"seed {result.seed}"
    say(f"Environment: {where}, {plural(episodes, 'episode')}, {seed}", output)
    if others:
        say(f"Your agents for {result.env}, for --agent: {', '.join(others)}", output)
    output.print()
    if in_full:
        _print_breakdown(result.bias)
    else:
        score = [
            ("Return", *_figure(Mean(result.mean_return, result.ci))),
            ("Episode length", number(sum(result.lengths) / episodes, 1), ""),
        ]
        _print_section("", _MEAN_COLUMNS, score + summary(result.bias))
    if result.capped_episodes:
        output.print(f"{result.capped_episodes} of {episodes} episodes hit the cap of {result.step_cap:,} steps.")
    _print_conclusion(result.bias)


def print_streamed(agent: Agent, result: Streamed) -> None:
    say(f"Agent: {_reference(agent.name, result.version)} ({agent.spec.algorithm})", output)
    output.print(provenance(result) + "\n")
    _print_breakdown(result.bias)
    _print_conclusion(result.bias)


def provenance(result: Streamed) -> str:
    first, last = result.trained_steps
    steps = f"{first:,}" if first == last else f"{first:,} to {last:,}"
    weights = "unsaved weights" if result.version is None else f"version {result.version}"
    others = f" Left out: {result.other_episodes:,} by other versions." if result.other_episodes else ""
    return f"Clients streamed {plural(result.episodes, 'greedy episode')} by {weights} ({steps} steps).{others}"


def summary(bias: Bias) -> list[Texts]:
    if bias.mean is None:
        return []
    rows = [
        (f"{bias.estimate} estimate", amount(bias.mean_estimate), ""),
        (f"Discounted return (gamma {bias.gamma:g})", amount(bias.mean_discounted_return), ""),
        ("Bias (estimate - return)", *_signed(Mean(bias.mean, bias.ci))),
    ]
    return rows + ([("Bias / mean size of return", *_percent(bias.normalised, signed=True))] if bias.normalised else [])


def verdict(bias: Bias) -> str:
    if bias.exact:
        error = amount(bias.exact.along_episodes.policy_error, signed=True)
        evidence = f"By the task's model, its bias is exactly {error}."
    elif bias.verdict is Verdict.CANNOT_TELL:
        evidence = "Longer episodes are needed."
    elif bias.verdict is Verdict.TOO_FEW:
        evidence = f"It had {bias.episodes:,}; more will narrow the interval."
    elif bias.verdict is Verdict.CALIBRATED:
        evidence = f"On average, its estimates are within {TOLERATED:.0%} of its returns."
    else:
        direction = "high" if bias.verdict is Verdict.OVER else "low"
        evidence = f"On average, its estimates are {amount(abs(bias.mean or 0))} too {direction}."
    return f"Verdict: {bias.verdict}. {evidence}"


def _print_conclusion(bias: Bias) -> None:
    if bias.steps:
        output.print(f"Bias is measured over {plural(bias.steps, 'step')}{f'; {bias.note}' if bias.note else ''}.")
    else:
        output.print(f"Bias from episodes: {bias.note}.")
    output.print(verdict(bias), style="bold")


def _print_breakdown(bias: Bias) -> None:
    if bias.overestimated_share and bias.origins:
        rows = [
            *summary(bias),
            ("Spread (standard deviation)", amount(bias.spread), ""),
            ("Steps overestimated", *_percent(bias.overestimated_share)),
            *((f"Bias of {name}", *_signed(own)) for name, own in bias.estimators.items()),
            *([("Optimistic - pessimistic target", *_signed(bias.target_gap))] if bias.target_gap else []),
        ]
        _print_section("", _MEAN_COLUMNS, rows)
        _print_section(
            "Calibration, by decile of the estimate",
            [">estimate", ">return", ">bias", ">95% interval", ">steps"],
            (
                (amount(row.mean_estimate), amount(row.mean_discounted_return), *_signed(row.bias), f"{row.steps:,}")
                for row in bias.calibration
            ),
        )
        _print_section(
            "By position in the episode",
            [">step", ">bias", ">95% interval", ">born here", ">steps"],
            (
                (_span(row.first, row.last), *_signed(row.bias), _signed(row.born)[0], f"{row.steps:,}")
                for row in bias.by_position
            ),
        )
        _print_origins(bias.origins)
    if bias.exact:
        _print_exact(bias.exact)


def _print_origins(origins: Origins) -> None:
    busiest = origins.busiest_step
    rows = [
        ("At the step itself", origins.at_this_step),
        ("Propagated from later steps", origins.propagated),
        (f"  soon after (within {NEAR} steps)", origins.soon_after),
        ("  far ahead", origins.far_ahead),
        (f"In the last {NEAR} steps before a termination", origins.before_termination),
    ]
    print_table("Where a step's bias is born", _MEAN_COLUMNS, ((label, *_signed(part)) for label, part in rows))
    mean, interval = _signed(busiest.born)
    output.print(f"Of single steps, step {busiest.first:,} gives rise to most: {mean} ({interval}).\n")


def _print_exact(exact: Exact) -> None:
    columns = exact.at_start, exact.along_episodes, exact.all_pairs
    rows = [
        ("Q estimate", "estimate", False),
        ("True value of its policy", "policy_value", False),
        ("  error", "policy_error", True),
        ("  root mean square error", "policy_rms_error", False),
        ("Optimal value, Q*", "optimal_value", False),
        ("  error", "optimal_error", True),
        ("  root mean square error", "optimal_rms_error", False),
    ]
    _print_section(
        "Exact, from the task's model",
        ["", ">at the start", ">along episodes", ">all (s, a)"],
        ((label, *(amount(getattr(each, key), signed=sign) for each in columns)) for label, key, sign in rows),
    )


def _print_section(title: str, columns: Iterable[str], rows: Iterable[Texts]) -> None:
    print_table(title, columns, rows)
    output.print()


def _reference(name: str, version: int | None) -> str:
    return f"{name}@{'latest' if version is None else version}"


def _span(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,}-{last:,}"


def _figure(figure: Mean, signed: bool = False) -> Texts:
    mean, interval = with_interval(figure.mean, figure.ci, signed=signed)
    return mean, interval or _NO_INTERVAL


def _signed(figure: Mean) -> Texts:
    return _figure(figure, signed=True)


def _percent(figure: Mean, signed: bool = False) -> Texts:
    mean, *ends = (f"{number(100 * share, 1, signed=signed)}%" for share in (figure.mean, *(figure.ci or ())))
    return mean, " to ".join(ends) or _NO_INTERVAL
