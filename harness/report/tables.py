"""Results as tables on standard output."""

from collections.abc import Sequence

from agentd.common.terminal import output, print_table
from agentd_client.records import AlgorithmInfo


def print_algorithms(algorithms: Sequence[AlgorithmInfo]) -> None:
    print_table("", ["algorithm", "family", "target"], [(row.name, row.family, row.summary) for row in algorithms])
    output.print("\n`harness algos NAME` lists an algorithm's settings.")


def print_settings(algorithm: AlgorithmInfo) -> None:
    rows = [
        (row.name, row.default + "*" * row.default_varies, row.description + f" ({row.type})" * ("|" in row.type))
        for row in algorithm.settings
    ]
    title = f"{algorithm.name}: {algorithm.summary} ({algorithm.citation})"
    print_table(title, ["setting", "default", "meaning"], rows)
    output.print(
        "\nDefaults are the tuned recipe's. One marked * is for a small task, and depends on the environment or on "
        "--steps. `agentd show AGENT` has the values that an agent got."
    )
