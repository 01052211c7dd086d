"""Prints a line for each task, family and seed. Run it from the tests folder: `python -m known_answers`."""

import argparse
import sys
import tempfile
import time

import agentd
from agentd_client import AgentError
from known_answers.models import FAMILIES
from known_answers.runner import solve
from known_answers.tasks import CASES, TASKS


def main():
    parser = argparse.ArgumentParser(prog="python -m known_answers", description=__doc__)
    parser.add_argument("--full", action="store_true", help="default network sizes, and longer runs")
    parser.add_argument("--family", action="append", choices=FAMILIES, help="may be repeated")
    parser.add_argument("--task", action="append", choices=TASKS, help="may be repeated")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="run seeds 0 to N - 1")
    given = parser.parse_args()
    cases = [case for case in CASES if case[0] in (given.task or TASKS) and case[1] in (given.family or FAMILIES)]
    if not cases:
        parser.error("that family does not play that task")
    right = 0
    with tempfile.TemporaryDirectory() as store, agentd.embedded(store, device="cpu") as host:
        for name, family in cases:
            for seed in range(given.seeds):
                started = time.process_time()
                try:
                    verdict = solve(host, name, family, seed, given.full)
                    right += verdict.is_right
                except AgentError as error:
                    verdict = f"WRONG  {type(error).__name__}: {error}"
                print(f"{name:19}{family:9}seed {seed}{time.process_time() - started:5.1f} s  {verdict}", flush=True)
    print(f"{right} of {len(cases) * given.seeds} right")
    return right < len(cases) * given.seeds


if __name__ == "__main__":
    sys.exit(main())
