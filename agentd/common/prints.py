"""Keeps standard output for a command's results, whatever the user's code prints."""

import atexit
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def prints_diverted() -> Iterator[None]:
    """What is printed inside goes to standard error. For commands only, since it changes the process for good.

    Native code may flush its prints as late as the exit. So descriptor 1 stays diverted, which child processes
    inherit, and `sys.stdout` moves to a copy of the real one.
    """
    if real := sys.__stdout__ if sys.stdout is sys.__stdout__ else None:
        real.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", 1, real.encoding, real.errors, closefd=False)
        os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if real:
            # Registered last, this runs before the exit handlers of the user's code.
            atexit.register(setattr, sys, "stdout", sys.stderr)
