"""One line for whatever an environment did wrong: what it did, and the remedy."""

import re
import traceback

from agentd_client import AgentError, TimedOut, Unreachable

RESET_FORM = "write reset(self, *, seed=None, options=None), and return (observation, info)"
STEP_FORM = "return (observation, reward, terminated, truncated, info)"

# A lost server is no fault of the episode, so no loop may take it for one.
_PASSED_ON = (KeyboardInterrupt, Unreachable, TimedOut)
# Under a wrapper, the forms of the old Gym show only as the errors that they cause there.
_OLD_FORMS = {
    "step": (r"values to unpack \(expected 5, got 4\)", f"it returned 4 values; {STEP_FORM}"),
    "reset": (r"values to unpack \(expected 2|unpack non-iterable", f"it returned no info; {RESET_FORM}"),
}


class EnvironmentFailed(AgentError):
    """The user's environment raised an exception, exited, or broke Gymnasium's contract."""


class NotMade(EnvironmentFailed):
    """It failed before there was an instance."""


def failure(call: str, error: BaseException) -> BaseException:
    """What to raise when the environment's method `call` raised `error`."""
    if isinstance(error, (*_PASSED_ON, EnvironmentFailed)):
        return error
    return EnvironmentFailed(f"the environment's {call} failed: {_old_form(call, error) or describe(error)}")


def describe(error: BaseException) -> str:
    if isinstance(error, AgentError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    # The built-in exit() and the import system have frames with no file.
    frame = next(frame for frame in reversed(frames) if not frame.filename.startswith("<frozen"))
    place = f"({frame.filename}:{frame.lineno})"
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r}) {place}; end an episode with terminated=True, or raise an exception"
    return f"{type(error).__name__}: {error} {place}"


def _old_form(call: str, error: BaseException) -> str | None:
    if isinstance(error, TypeError) and (lacks := re.search(r"reset\(\) got an unexpected .*? '(\w+)'", str(error))):
        return f"it takes no {lacks[1]}; {RESET_FORM}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if call in _OLD_FORMS and re.search(rf"(env|super\(\))\.{call}\(", frame.line or ""):
        symptom, explanation = _OLD_FORMS[call]
        return explanation if re.search(symptom, str(error)) else None
    return None
