"""What is said of an agent that was played against another policy."""

from harness.analysis.difference import Against, Standing
from harness.report.amounts import amount, plural, with_interval
from harness.report.content import Section, Table


def lead(who: str, against: Against, is_seeded: bool) -> list[Section]:
    difference, other = against.difference, against.name
    mean, interval = with_interval(difference.mean, difference.ci, signed=True)
    evidence = f"The difference in return is {mean} an episode" + (f" (95% interval {interval})." if interval else ".")
    if against.verdict is Standing.CANNOT_TELL:
        verdict = f"cannot tell whether {who} is better than {other}. {evidence} {how_to_tell(against, 0)}"
    elif against.verdict is Standing.SAME:
        verdict = f"{who} scored the same as {other} in every episode."
    else:
        verdict = f"{who} is {against.verdict} than {other}. {evidence}"
    notes = []
    if not is_seeded:
        notes.append(
            "The environment ignores its seed, so the two sides did not play the same episodes. The interval still "
            "holds, but is wider for it, and single episodes cannot be compared."
        )
    if against.spread == 0 and difference.mean:
        notes.append(
            "Every episode gave the same difference, so the interval says nothing of starts that never came up."
        )
    return [Section("", verdict=f"Verdict: {verdict}"), Section("", notes=notes)]


def worst(against: Against) -> Section:
    rows = [
        (
            pair.episode,
            pair.seed,
            *(amount(each, span=abs(gain)) for each in (pair.ours, pair.theirs)),
            amount(gain, signed=True),
        )
        for pair in against.worst
        for gain in [pair.ours - pair.theirs]
    ]
    table = Table([">episode", ">reset seed", ">return", ">the other side", ">difference"], rows)
    return Section(f"Where it did worst beside {against.name}", tables=[table])


def how_to_tell(against: Against, gain: float) -> str:
    """For an interval that does not lie to one side of `gain`."""
    if against.difference.ci is None:
        return "One episode gives no interval; play 10 or more."
    if needed := against.episodes_to_tell(gain):
        return f"About {plural(needed, 'episode')} would tell, if the difference stays this size."
    return "It is so close that more episodes are unlikely to tell."


def shortfall(against: Against, gain: float) -> str:
    """Why the difference does not clear `gain`."""
    difference, bar = against.difference, f"--min-gain {gain:,.10g}"
    mean, interval = with_interval(difference.mean, difference.ci, signed=True)
    line = f"the gain over {against.name} is {mean}{f' (95% interval {interval})' * bool(interval)}"
    if difference.ci and difference.ci[1] <= gain:
        return f"{line}, which is not above {bar}."
    return f"{line}, which is not clearly above {bar}. {how_to_tell(against, gain)}"
