"""Every way that a call can fail. Each class has its own gRPC status, so both transports raise the same."""

from typing import ClassVar


class AgentError(Exception):
    """The base of every failure. On its own, it is a fault inside the host."""

    status: ClassVar[str] = "INTERNAL"


class InvalidInput(AgentError, ValueError):
    """A name, space, setting, observation or file is not acceptable. Nothing changed."""

    status = "INVALID_ARGUMENT"


class NotFound(AgentError):
    """No such agent or version."""

    status = "NOT_FOUND"


class AlreadyExists(AgentError):
    status = "ALREADY_EXISTS"


class WrongState(AgentError):
    """The call makes no sense now, such as `step` before `start`. Nothing changed."""

    status = "FAILED_PRECONDITION"


class Busy(AgentError):
    """Another process is training this agent."""

    status = "ABORTED"


class LimitExceeded(AgentError):
    """A stated limit was passed, or memory or the disk is full."""

    status = "RESOURCE_EXHAUSTED"


class Unauthenticated(AgentError):
    status = "UNAUTHENTICATED"


class NotAllowed(AgentError):
    """The token, a read-only host or a shipped agent does not allow changes."""

    status = "PERMISSION_DENIED"


class Damaged(AgentError):
    """Stored files cannot be read."""

    status = "DATA_LOSS"


class Diverged(AgentError):
    """Values exploded. Training has stopped, and the agent is back at its last saved version."""

    status = "OUT_OF_RANGE"


class Unreachable(AgentError):
    status = "UNAVAILABLE"


class TimedOut(AgentError):
    status = "DEADLINE_EXCEEDED"


BY_STATUS: dict[str, type[AgentError]] = {error.status: error for error in AgentError.__subclasses__()}


class EpisodeLost(Unreachable):
    """The connection or the daemon went away in mid-episode. The next `start` reconnects.

    `steps` is the step count at which the agent now stands, or None if the daemon is still away.
    """

    def __init__(self, message: str, steps: int | None = None) -> None:
        super().__init__(message)
        self.steps = steps
