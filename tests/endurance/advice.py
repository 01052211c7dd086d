"""Plants each fault, follows the bias report's advice, and fails unless the bias falls on average.

`cd tests && python -m endurance.advice`. The faults were worked out on seeds 1 to 5.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from planted_faults import QUICK, SLOW, follow

_FAULTS = QUICK | SLOW


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", default="11,12,13")
    parser.add_argument("--fault", action="append", choices=list(_FAULTS), help="Default: all of them.")
    options, failures = parser.parse_args(), 0
    for name in options.fault or _FAULTS:
        with tempfile.TemporaryDirectory() as folder:
            runs = [follow(_FAULTS[name], seed, Path(folder, seed)) for seed in options.seeds.split(",")]
        has_fallen = sum(abs(before) - abs(after) for before, after in runs if after is not None) > 0
        failures += not has_fallen
        changes = ", ".join(
            f"{before:+.2f} " + ("got other advice" if after is None else f"to {after:+.2f}") for before, after in runs
        )
        print(f"{name}: {changes}{'' if has_fallen else ': FAILED'}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
