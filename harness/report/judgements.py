"""What is said of a score, a comparison and bias. The tables fit 80 columns."""

from collections.abc import Sequence

from agentd.common.terminal import number
from agentd_client import Agent
from harness.analysis.bias import Bias
from harness.analysis.bias.breakdown import NEAR, Origins
from harness.analysis.bias.exact import Exact
from harness.analysis.bias.measurement import TOLERATED, Verdict
from harness.analysis.bias.streamed import Streamed
from harness.analysis.statistics import Mean, mean_interval
from harness.report import decision
from harness.report.amounts import amount, plural, with_interval
from harness.report.content import Section, Table
from harness.running.evaluation import Evaluation

Texts = tuple[str, ...]

_MEAN_COLUMNS = ["", ">mean", ">95% interval"]
_NO_INTERVAL = "needs 2 episodes"


def score_sections(result: Evaluation, others: Sequence[str]) -> list[Section]:
    """The score, with a summary of the bias. A comparison's verdict comes first."""
    bias, against = result.bias, result.against
    rows = [("Return", *_figure(Mean(result.mean_return, result.ci)))]
    if against:
        rows += [
            ("The other side's return", *_figure(Mean(against.mean_return, mean_interval(against.returns)))),
            ("Difference", *_signed(against.difference)),
        ]
    rows += [("Episode length", number(sum(result.lengths) / len(result.lengths), 1), ""), *summary(bias)]
    score = [_setting(result, others), Section("", tables=[Table(_MEAN_COLUMNS, rows)], notes=_caveats(bias, result))]
    if not against:
        return [*score, *_conclusion(bias)]
    lead = decision.lead(_who(result), against, is_seeded=result.seed is not None)
    return [*lead, *score, decision.worst(against), Section("", verdict=verdict(bias, "Bias"))]


def bias_sections(result: Evaluation, others: Sequence[str]) -> list[Section]:
    bias = result.bias
    return [*_conclusion(bias), _setting(result, others), *_in_full(bias, result)]


def streamed_sections(agent: Agent, result: Streamed) -> list[Section]:
    setting = [f"Agent: {_reference(agent.name, result.version)} ({agent.spec.algorithm})", provenance(result)]
    return [*_conclusion(result.bias), Section("", notes=setting), *_in_full(result.bias)]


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


def verdict(bias: Bias, label: str = "Verdict") -> str:
    if bias.exact:
        error = amount(bias.exact.along_episodes.policy_error, signed=True)
        evidence = f"By the task's model, its bias is exactly {error}."
    elif bias.verdict is Verdict.CANNOT_TELL:
        evidence = (
            "Longer episodes are needed. If the environment truncates them itself, leave that to --max-steps, "
            "which the harness can play past."
        )
    elif bias.verdict is Verdict.TOO_FEW:
        more = f"about {bias.episodes_needed:,} would tell" if bias.episodes_needed else "play more"
        evidence = f"It had {bias.episodes:,}; {more}."
    elif bias.verdict is Verdict.CALIBRATED:
        evidence = f"On average, its estimates are within {TOLERATED:.0%} of its returns."
    else:
        direction = "high" if bias.verdict is Verdict.OVER else "low"
        evidence = f"On average, its estimates are {amount(abs(bias.mean or 0))} too {direction}."
    return f"{label}: {bias.verdict}. {evidence}"


def breakdown(bias: Bias) -> list[Section]:
    sections = []
    if bias.origins:
        deciles = [
            (amount(row.mean_estimate), amount(row.mean_discounted_return), *_signed(row.bias), f"{row.steps:,}")
            for row in bias.calibration
        ]
        positions = [
            (_span(row.first, row.last), *_signed(row.bias), _signed(row.born)[0], f"{row.steps:,}")
            for row in bias.by_position
        ]
        by_decile = Table([">estimate", ">return", ">bias", ">95% interval", ">steps"], deciles)
        by_position = Table([">step", ">bias", ">95% interval", ">born here", ">steps"], positions)
        sections = [
            Section("Calibration, by decile of the estimate", tables=[by_decile]),
            Section("By position in the episode", tables=[by_position]),
            _origins(bias.origins),
        ]
    return sections + ([_exact(bias.exact)] if bias.exact else [])


def _who(result: Evaluation) -> str:
    name = result.agent.partition("@")[0]
    return f"the shipped policy {name}" if result.shipped else _reference(name, result.version)


def _setting(result: Evaluation, others: Sequence[str]) -> Section:
    where = f"{result.served} at {result.env}" if result.served else result.env
    seed = "which may not repeat" if result.seed is None else f"seed {result.seed}"
    lines = [
        f"Agent: {_who(result)} ({result.algorithm}, {result.trained_steps:,} steps)",
        f"Environment: {where}, {plural(len(result.returns), 'episode')}, {seed}",
    ]
    return Section("", notes=lines + [f"Your agents for {result.env}, for --agent: {', '.join(others)}"] * bool(others))


def _conclusion(bias: Bias) -> list[Section]:
    lines = [f"{'Also possible' if place else 'What to do'}: {advice.text}" for place, advice in enumerate(bias.advice)]
    if bias.verdict is Verdict.CALIBRATED:
        lines.append("What to do: nothing. The mean bias needs no remedy.")
    return [Section("", verdict=verdict(bias)), Section("", notes=lines + bias.remarks)]


def _caveats(bias: Bias, result: Evaluation | None) -> list[str]:
    lines = []
    if result and result.capped_episodes:
        lines.append(
            f"{result.capped_episodes} of {len(result.returns)} episodes hit the cap of {result.step_cap:,} steps."
        )
    if not bias.steps:
        return [*lines, f"Bias from episodes: {bias.note}."]
    return [*lines, f"Bias is measured over {plural(bias.steps, 'step')}{f'; {bias.note}' if bias.note else ''}."]


def _in_full(bias: Bias, result: Evaluation | None = None) -> list[Section]:
    tables = []
    if bias.overestimated_share:
        rows = [
            *summary(bias),
            ("Spread (standard deviation)", amount(bias.spread), ""),
            ("Steps overestimated", *_percent(bias.overestimated_share)),
            *((f"Bias of {name}", *_signed(own)) for name, own in bias.estimators.items()),
            *([("Optimistic - pessimistic target", *_signed(bias.target_gap))] if bias.target_gap else []),
        ]
        tables = [Table(_MEAN_COLUMNS, rows)]
    return [Section("", tables=tables, notes=_caveats(bias, result)), *breakdown(bias)]


def _origins(origins: Origins) -> Section:
    busiest = origins.busiest_step
    rows = [
        ("At the step itself", origins.at_this_step),
        ("Propagated from later steps", origins.propagated),
        (f"  soon after (within {NEAR} steps)", origins.soon_after),
        ("  far ahead", origins.far_ahead),
        (f"In the last {NEAR} steps before a termination", origins.before_termination),
    ]
    mean, interval = _signed(busiest.born)
    return Section(
        "Where a step's bias is born",
        tables=[Table(_MEAN_COLUMNS, [(label, *_signed(part)) for label, part in rows])],
        notes=[f"The step of the episode where the most bias arises is step {busiest.first:,}: {mean} ({interval})."],
    )


def _exact(exact: Exact) -> Section:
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
    cells = [(label, *(amount(getattr(each, key), signed=sign) for each in columns)) for label, key, sign in rows]
    table = Table(["", ">at the start", ">along episodes", ">all (s, a)"], cells)
    return Section("Exact, from the task's model", tables=[table])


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
