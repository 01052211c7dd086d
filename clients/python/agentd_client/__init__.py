"""The Python client of agentd: `connect`, and the interface that embedded agents share."""

from agentd_client.errors import (
    AgentError,
    AlreadyExists,
    Busy,
    Damaged,
    Diverged,
    EpisodeLost,
    InvalidInput,
    LimitExceeded,
    NotAllowed,
    NotFound,
    TimedOut,
    Unauthenticated,
    Unreachable,
    WrongState,
)
from agentd_client.host import Agent, Host
from agentd_client.records import AgentInfo, AgentSummary, Ending, Episode, Event, RecentEpisode, Stats
from agentd_client.remote import connect
from agentd_client.streams import LaneStream, Stream, VectorStream

__all__ = [
    "Agent",
    "AgentError",
    "AgentInfo",
    "AgentSummary",
    "AlreadyExists",
    "Busy",
    "Damaged",
    "Diverged",
    "Ending",
    "Episode",
    "EpisodeLost",
    "Event",
    "Host",
    "InvalidInput",
    "LaneStream",
    "LimitExceeded",
    "NotAllowed",
    "NotFound",
    "RecentEpisode",
    "Stats",
    "Stream",
    "TimedOut",
    "Unauthenticated",
    "Unreachable",
    "VectorStream",
    "WrongState",
    "connect",
]
