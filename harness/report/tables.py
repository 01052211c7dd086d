"""Results as tables on standard output."""

from collections.abc import Sequence

from agentd_client.records import AlgorithmInfo
from harness.terminal import number, output, print_table, say
from harness.training import Outcome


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
