"""Turns whatever goes wrong inside a host into the errors that clients know."""

import errno
import functools
from collections.abc import Callable

import torch

from agentd_client.errors import AgentError, LimitExceeded, NotAllowed


def typed(error: Exception) -> AgentError:
    """An unforeseen error keeps its details in `__cause__`, which a daemon logs but does not send."""
    if isinstance(error, AgentError):
        return error
    number = error.errno if isinstance(error, OSError) else None
    result: AgentError
    if isinstance(error, torch.OutOfMemoryError):
        result = LimitExceeded("the GPU is out of memory; use a smaller batch or network")
    elif isinstance(error, MemoryError):
        result = LimitExceeded("the host is out of memory")
    elif number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        result = LimitExceeded("the store's disk is full; saved versions are intact, so free some space and retry")
    elif number in (errno.EACCES, errno.EPERM, errno.EROFS):
        result = NotAllowed("the store's folder does not allow this; check its permissions, or use another store")
    else:
        result = AgentError("internal error in the agent's host")
    result.__cause__ = error
    return result


def raises_typed[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **options)
        except AgentError:
            raise
        except Exception as error:
            raise typed(error) from error

    return guarded
