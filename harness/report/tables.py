"""Results as tables on standard output."""

from collections.abc import Sequence

from agentd_client.records import AlgorithmInfo
from harness.evaluation import Evaluation
from harness.statistics import Interval
from harness.terminal import number, output, print_table, say
from harness.training import Outcome


def _interval(interval: Interval | None, signed: bool = False) -> str:
    return " to ".join(number(end, signed=signed) for end in interval) if interval else "needs 2 episodes"


def print_evaluation(result: Evaluation, others: Sequence[str], *, with_score: bool) -> None:
    name = result.agent.partition("@")[0]
    version = "latest" if result.version is None else result.version
    who = f"the shipped policy {name}" if result.shipped else f"{name}@{version}"
    episodes = len(result.returns)
    say(f"Agent: {who} ({result.algorithm}, {result.trained_steps:,} steps)", output)
    say(f"Environment: {result.env}, {episodes:,} episode{'s' * (episodes != 1)}, seed {result.seed}", output)
    output.print()

    bias, rows = result.bias, []
    if with_score:
        rows += [
            ("Return", number(result.mean_return), _interval(result.ci)),
            ("Episode length", number(sum(result.lengths) / episodes, 1), ""),
        ]
    if bias.steps:
        rows += [
            ("Q estimate", number(bias.mean_estimate), ""),
            (f"Discounted return (gamma {bias.gamma:g})", number(bias.mean_discounted_return), ""),
            ("Bias (estimate - return)", number(bias.mean, signed=True), _interval(bias.ci, signed=True)),
        ]
    if rows:
        print_table("", ["", ">mean", ">95% interval"], rows)
        output.print()
    if bias.steps:
        output.print(f"Bias is measured over {bias.steps:,} steps{f'; {bias.note}' if bias.note else ''}.")
    else:
        output.print(f"Bias: {bias.note}.")
    if result.capped_episodes:
        output.print(f"{result.capped_episodes} of {episodes} episodes hit the cap of {result.step_cap:,} steps.")
    if others:
        say(f"Your agents for {result.env}, for --agent: {', '.join(others)}", output)


def print_training(outcome: Outcome, eval_command: str) -> None:
    rows = [("Steps", f"{outcome.steps:,}"), ("Updates", f"{outcome.updates:,}")]
    if outcome.new_steps:
        rows += [
            ("Seconds training", number(outcome.seconds, 1)),
            ("Steps a second", number(outcome.new_steps / outcome.seconds, 0)),
        ]
    rows.append(("Return, last 100 episodes", number(outcome.recent_return)))
    if outcome.evaluations:
        best = max(outcome.evaluations, key=lambda checkup: (checkup.mean_return, checkup.version))
        rows.append(("Last evaluation", number(outcome.evaluations[-1].mean_return)))
        rows.append((f"Best evaluation (version {best.version})", number(best.mean_return)))
    version = "latest" if outcome.version is None else outcome.version
    print_table("", [f"{outcome.agent}@{version}", f">{outcome.algorithm}"], rows)
    output.print()
    if outcome.interrupted:
        output.print("Stopped early, and saved. The same command resumes it.")
    output.print("To score it:")
    say(f"  {eval_command}", output)


def print_algorithms(algorithms: Sequence[AlgorithmInfo]) -> None:
    print_table("", ["algorithm", "family", "target"], [(row.name, row.family, row.summary) for row in algorithms])
    output.print("\n`harness algos NAME` lists an algorithm's settings.")


def print_settings(algorithm: AlgorithmInfo) -> None:
    rows = [(setting.name, setting.type, setting.description) for setting in algorithm.settings]
    print_table(f"{algorithm.name}: {algorithm.summary} ({algorithm.citation})", ["setting", "type", "meaning"], rows)
