"""Results as tables on standard output."""

from collections.abc import Sequence

from agentd_client.records import AlgorithmInfo
from harness.terminal import output, print_table


def print_algorithms(algorithms: Sequence[AlgorithmInfo]) -> None:
    print_table("", ["algorithm", "family", "target"], [(row.name, row.family, row.summary) for row in algorithms])
    output.print("\n`harness algos NAME` lists an algorithm's settings.")


def print_settings(algorithm: AlgorithmInfo) -> None:
    rows = [(setting.name, setting.type, setting.description) for setting in algorithm.settings]
    print_table(f"{algorithm.name}: {algorithm.summary} ({algorithm.citation})", ["setting", "type", "meaning"], rows)
