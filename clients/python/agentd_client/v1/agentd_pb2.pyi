from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Ending(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENDING_UNSPECIFIED: _ClassVar[Ending]
    ENDING_TERMINATED: _ClassVar[Ending]
    ENDING_TRUNCATED: _ClassVar[Ending]
    ENDING_ABANDONED: _ClassVar[Ending]

class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    MODE_UNSPECIFIED: _ClassVar[Mode]
    MODE_EVALUATE: _ClassVar[Mode]
    MODE_LEARN: _ClassVar[Mode]
    MODE_UPLOAD: _ClassVar[Mode]
    MODE_LOG: _ClassVar[Mode]
    MODE_LOCAL: _ClassVar[Mode]

class Event(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    EVENT_UNSPECIFIED: _ClassVar[Event]
    EVENT_START: _ClassVar[Event]
    EVENT_STEP: _ClassVar[Event]
    EVENT_TERMINATED: _ClassVar[Event]
    EVENT_TRUNCATED: _ClassVar[Event]
ENDING_UNSPECIFIED: Ending
ENDING_TERMINATED: Ending
ENDING_TRUNCATED: Ending
ENDING_ABANDONED: Ending
MODE_UNSPECIFIED: Mode
MODE_EVALUATE: Mode
MODE_LEARN: Mode
MODE_UPLOAD: Mode
MODE_LOG: Mode
MODE_LOCAL: Mode
EVENT_UNSPECIFIED: Event
EVENT_START: Event
EVENT_STEP: Event
EVENT_TERMINATED: Event
EVENT_TRUNCATED: Event

class Tensor(_message.Message):
    __slots__ = ("dtype", "shape", "data", "values", "name")
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data: bytes
    values: _containers.RepeatedScalarFieldContainer[float]
    name: str
    def __init__(self, dtype: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., values: _Optional[_Iterable[float]] = ..., name: _Optional[str] = ...) -> None: ...

class Space(_message.Message):
    __slots__ = ("box", "discrete", "multi_discrete", "multi_binary", "dict", "tuple")
    class Box(_message.Message):
        __slots__ = ("shape", "dtype", "low", "high")
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        LOW_FIELD_NUMBER: _ClassVar[int]
        HIGH_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        dtype: str
        low: Tensor
        high: Tensor
        def __init__(self, shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[str] = ..., low: _Optional[_Union[Tensor, _Mapping]] = ..., high: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class Discrete(_message.Message):
        __slots__ = ("n", "start", "dtype")
        N_FIELD_NUMBER: _ClassVar[int]
        START_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        n: int
        start: int
        dtype: str
        def __init__(self, n: _Optional[int] = ..., start: _Optional[int] = ..., dtype: _Optional[str] = ...) -> None: ...
    class MultiDiscrete(_message.Message):
        __slots__ = ("counts", "starts", "shape", "dtype")
        COUNTS_FIELD_NUMBER: _ClassVar[int]
        STARTS_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        DTYPE_FIELD_NUMBER: _ClassVar[int]
        counts: _containers.RepeatedScalarFieldContainer[int]
        starts: _containers.RepeatedScalarFieldContainer[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        dtype: str
        def __init__(self, counts: _Optional[_Iterable[int]] = ..., starts: _Optional[_Iterable[int]] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[str] = ...) -> None: ...
    class MultiBinary(_message.Message):
        __slots__ = ("shape",)
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        shape: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...
    class Dict(_message.Message):
        __slots__ = ("keys", "spaces")
        KEYS_FIELD_NUMBER: _ClassVar[int]
        SPACES_FIELD_NUMBER: _ClassVar[int]
        keys: _containers.RepeatedScalarFieldContainer[str]
        spaces: _containers.RepeatedCompositeFieldContainer[Space]
        def __init__(self, keys: _Optional[_Iterable[str]] = ..., spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
    class Tuple(_message.Message):
        __slots__ = ("spaces",)
        SPACES_FIELD_NUMBER: _ClassVar[int]
        spaces: _containers.RepeatedCompositeFieldContainer[Space]
        def __init__(self, spaces: _Optional[_Iterable[_Union[Space, _Mapping]]] = ...) -> None: ...
    BOX_FIELD_NUMBER: _ClassVar[int]
    DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_DISCRETE_FIELD_NUMBER: _ClassVar[int]
    MULTI_BINARY_FIELD_NUMBER: _ClassVar[int]
    DICT_FIELD_NUMBER: _ClassVar[int]
    TUPLE_FIELD_NUMBER: _ClassVar[int]
    box: Space.Box
    discrete: Space.Discrete
    multi_discrete: Space.MultiDiscrete
    multi_binary: Space.MultiBinary
    dict: Space.Dict
    tuple: Space.Tuple
    def __init__(self, box: _Optional[_Union[Space.Box, _Mapping]] = ..., discrete: _Optional[_Union[Space.Discrete, _Mapping]] = ..., multi_discrete: _Optional[_Union[Space.MultiDiscrete, _Mapping]] = ..., multi_binary: _Optional[_Union[Space.MultiBinary, _Mapping]] = ..., dict: _Optional[_Union[Space.Dict, _Mapping]] = ..., tuple: _Optional[_Union[Space.Tuple, _Mapping]] = ...) -> None: ...

class AgentSpec(_message.Message):
    __slots__ = ("algorithm", "observation_space", "action_space", "seed", "recipe", "settings", "labels")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    OBSERVATION_SPACE_FIELD_NUMBER: _ClassVar[int]
    ACTION_SPACE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    algorithm: str
    observation_space: Space
    action_space: Space
    seed: int
    recipe: str
    settings: _struct_pb2.Struct
    labels: _containers.ScalarMap[str, str]
    def __init__(self, algorithm: _Optional[str] = ..., observation_space: _Optional[_Union[Space, _Mapping]] = ..., action_space: _Optional[_Union[Space, _Mapping]] = ..., seed: _Optional[int] = ..., recipe: _Optional[str] = ..., settings: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., labels: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Stats(_message.Message):
    __slots__ = ("steps", "updates", "episodes", "recent_return", "mean_q", "optimistic_share", "lag", "skipped_updates", "choice_run_length", "value_bound")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    UPDATES_FIELD_NUMBER: _ClassVar[int]
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    RECENT_RETURN_FIELD_NUMBER: _ClassVar[int]
    MEAN_Q_FIELD_NUMBER: _ClassVar[int]
    OPTIMISTIC_SHARE_FIELD_NUMBER: _ClassVar[int]
    LAG_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_UPDATES_FIELD_NUMBER: _ClassVar[int]
    CHOICE_RUN_LENGTH_FIELD_NUMBER: _ClassVar[int]
    VALUE_BOUND_FIELD_NUMBER: _ClassVar[int]
    steps: int
    updates: int
    episodes: int
    recent_return: float
    mean_q: float
    optimistic_share: float
    lag: int
    skipped_updates: int
    choice_run_length: float
    value_bound: float
    def __init__(self, steps: _Optional[int] = ..., updates: _Optional[int] = ..., episodes: _Optional[int] = ..., recent_return: _Optional[float] = ..., mean_q: _Optional[float] = ..., optimistic_share: _Optional[float] = ..., lag: _Optional[int] = ..., skipped_updates: _Optional[int] = ..., choice_run_length: _Optional[float] = ..., value_bound: _Optional[float] = ...) -> None: ...

class VersionInfo(_message.Message):
    __slots__ = ("number", "saved_at", "kept", "score", "stats", "damage")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    SAVED_AT_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    DAMAGE_FIELD_NUMBER: _ClassVar[int]
    number: int
    saved_at: float
    kept: bool
    score: float
    stats: Stats
    damage: str
    def __init__(self, number: _Optional[int] = ..., saved_at: _Optional[float] = ..., kept: bool = ..., score: _Optional[float] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ..., damage: _Optional[str] = ...) -> None: ...

class AgentInfo(_message.Message):
    __slots__ = ("name", "spec", "version", "stats", "versions", "published", "best", "shipped", "description")
    class DescriptionEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    BEST_FIELD_NUMBER: _ClassVar[int]
    SHIPPED_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: AgentSpec
    version: int
    stats: Stats
    versions: _containers.RepeatedCompositeFieldContainer[VersionInfo]
    published: int
    best: int
    shipped: bool
    description: _containers.ScalarMap[str, str]
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[AgentSpec, _Mapping]] = ..., version: _Optional[int] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ..., versions: _Optional[_Iterable[_Union[VersionInfo, _Mapping]]] = ..., published: _Optional[int] = ..., best: _Optional[int] = ..., shipped: bool = ..., description: _Optional[_Mapping[str, str]] = ...) -> None: ...

class AgentSummary(_message.Message):
    __slots__ = ("name", "algorithm", "env", "steps", "newest", "published", "shipped", "damage", "unsupported")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    SHIPPED_FIELD_NUMBER: _ClassVar[int]
    DAMAGE_FIELD_NUMBER: _ClassVar[int]
    UNSUPPORTED_FIELD_NUMBER: _ClassVar[int]
    name: str
    algorithm: str
    env: str
    steps: int
    newest: int
    published: int
    shipped: bool
    damage: str
    unsupported: bool
    def __init__(self, name: _Optional[str] = ..., algorithm: _Optional[str] = ..., env: _Optional[str] = ..., steps: _Optional[int] = ..., newest: _Optional[int] = ..., published: _Optional[int] = ..., shipped: bool = ..., damage: _Optional[str] = ..., unsupported: bool = ...) -> None: ...

class SettingInfo(_message.Message):
    __slots__ = ("name", "type", "description", "default", "default_varies")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VARIES_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    description: str
    default: str
    default_varies: bool
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., description: _Optional[str] = ..., default: _Optional[str] = ..., default_varies: bool = ...) -> None: ...

class AlgorithmInfo(_message.Message):
    __slots__ = ("name", "family", "summary", "citation", "settings")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FAMILY_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    CITATION_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    name: str
    family: str
    summary: str
    citation: str
    settings: _containers.RepeatedCompositeFieldContainer[SettingInfo]
    def __init__(self, name: _Optional[str] = ..., family: _Optional[str] = ..., summary: _Optional[str] = ..., citation: _Optional[str] = ..., settings: _Optional[_Iterable[_Union[SettingInfo, _Mapping]]] = ...) -> None: ...

class ListAlgorithmsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListAlgorithmsResponse(_message.Message):
    __slots__ = ("algorithms",)
    ALGORITHMS_FIELD_NUMBER: _ClassVar[int]
    algorithms: _containers.RepeatedCompositeFieldContainer[AlgorithmInfo]
    def __init__(self, algorithms: _Optional[_Iterable[_Union[AlgorithmInfo, _Mapping]]] = ...) -> None: ...

class CreateAgentRequest(_message.Message):
    __slots__ = ("name", "spec")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    name: str
    spec: AgentSpec
    def __init__(self, name: _Optional[str] = ..., spec: _Optional[_Union[AgentSpec, _Mapping]] = ...) -> None: ...

class CreateAgentResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ...) -> None: ...

class GetAgentRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class GetAgentResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ...) -> None: ...

class ListAgentsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListAgentsResponse(_message.Message):
    __slots__ = ("agents",)
    AGENTS_FIELD_NUMBER: _ClassVar[int]
    agents: _containers.RepeatedCompositeFieldContainer[AgentSummary]
    def __init__(self, agents: _Optional[_Iterable[_Union[AgentSummary, _Mapping]]] = ...) -> None: ...

class GetStatsRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class GetStatsResponse(_message.Message):
    __slots__ = ("stats",)
    STATS_FIELD_NUMBER: _ClassVar[int]
    stats: Stats
    def __init__(self, stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class RecentEpisode(_message.Message):
    __slots__ = ("version", "trained_steps", "ending", "length", "total_reward", "rewards", "values")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TRAINED_STEPS_FIELD_NUMBER: _ClassVar[int]
    ENDING_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    TOTAL_REWARD_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    version: int
    trained_steps: int
    ending: Ending
    length: int
    total_reward: float
    rewards: Tensor
    values: Tensor
    def __init__(self, version: _Optional[int] = ..., trained_steps: _Optional[int] = ..., ending: _Optional[_Union[Ending, str]] = ..., length: _Optional[int] = ..., total_reward: _Optional[float] = ..., rewards: _Optional[_Union[Tensor, _Mapping]] = ..., values: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class GetRecentEpisodesRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class GetRecentEpisodesResponse(_message.Message):
    __slots__ = ("episodes",)
    EPISODES_FIELD_NUMBER: _ClassVar[int]
    episodes: _containers.RepeatedCompositeFieldContainer[RecentEpisode]
    def __init__(self, episodes: _Optional[_Iterable[_Union[RecentEpisode, _Mapping]]] = ...) -> None: ...

class ActRequest(_message.Message):
    __slots__ = ("agent", "observations", "masks")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    agent: str
    observations: _containers.RepeatedCompositeFieldContainer[Tensor]
    masks: Tensor
    def __init__(self, agent: _Optional[str] = ..., observations: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., masks: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class ActResponse(_message.Message):
    __slots__ = ("actions",)
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    actions: Tensor
    def __init__(self, actions: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class ValuesRequest(_message.Message):
    __slots__ = ("agent", "observations", "actions")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    agent: str
    observations: _containers.RepeatedCompositeFieldContainer[Tensor]
    actions: Tensor
    def __init__(self, agent: _Optional[str] = ..., observations: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class ValuesResponse(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: Tensor
    def __init__(self, values: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("agent", "mode", "lanes", "with_values", "hold", "with_estimators", "log_steps", "local_id")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    WITH_VALUES_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    WITH_ESTIMATORS_FIELD_NUMBER: _ClassVar[int]
    LOG_STEPS_FIELD_NUMBER: _ClassVar[int]
    LOCAL_ID_FIELD_NUMBER: _ClassVar[int]
    agent: str
    mode: Mode
    lanes: int
    with_values: bool
    hold: bool
    with_estimators: bool
    log_steps: int
    local_id: int
    def __init__(self, agent: _Optional[str] = ..., mode: _Optional[_Union[Mode, str]] = ..., lanes: _Optional[int] = ..., with_values: bool = ..., hold: bool = ..., with_estimators: bool = ..., log_steps: _Optional[int] = ..., local_id: _Optional[int] = ...) -> None: ...

class Opened(_message.Message):
    __slots__ = ("info", "local_steps")
    INFO_FIELD_NUMBER: _ClassVar[int]
    LOCAL_STEPS_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    local_steps: int
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ..., local_steps: _Optional[int] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("sequence", "lanes", "events", "observations", "rewards", "masks", "taken_actions", "foreign_rows")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    OBSERVATIONS_FIELD_NUMBER: _ClassVar[int]
    REWARDS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    TAKEN_ACTIONS_FIELD_NUMBER: _ClassVar[int]
    FOREIGN_ROWS_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    lanes: _containers.RepeatedScalarFieldContainer[int]
    events: _containers.RepeatedScalarFieldContainer[Event]
    observations: _containers.RepeatedCompositeFieldContainer[Tensor]
    rewards: _containers.RepeatedScalarFieldContainer[float]
    masks: Tensor
    taken_actions: Tensor
    foreign_rows: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, sequence: _Optional[int] = ..., lanes: _Optional[_Iterable[int]] = ..., events: _Optional[_Iterable[_Union[Event, str]]] = ..., observations: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., rewards: _Optional[_Iterable[float]] = ..., masks: _Optional[_Union[Tensor, _Mapping]] = ..., taken_actions: _Optional[_Union[Tensor, _Mapping]] = ..., foreign_rows: _Optional[_Iterable[int]] = ...) -> None: ...

class Actions(_message.Message):
    __slots__ = ("sequence", "actions", "values", "estimators", "gaps")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    ESTIMATORS_FIELD_NUMBER: _ClassVar[int]
    GAPS_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    actions: Tensor
    values: Tensor
    estimators: _containers.RepeatedCompositeFieldContainer[Tensor]
    gaps: Tensor
    def __init__(self, sequence: _Optional[int] = ..., actions: _Optional[_Union[Tensor, _Mapping]] = ..., values: _Optional[_Union[Tensor, _Mapping]] = ..., estimators: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., gaps: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("code", "message")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class InteractRequest(_message.Message):
    __slots__ = ("open", "step")
    OPEN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    open: Open
    step: Step
    def __init__(self, open: _Optional[_Union[Open, _Mapping]] = ..., step: _Optional[_Union[Step, _Mapping]] = ...) -> None: ...

class InteractResponse(_message.Message):
    __slots__ = ("opened", "actions", "refusal")
    OPENED_FIELD_NUMBER: _ClassVar[int]
    ACTIONS_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    opened: Opened
    actions: Actions
    refusal: Refusal
    def __init__(self, opened: _Optional[_Union[Opened, _Mapping]] = ..., actions: _Optional[_Union[Actions, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ...) -> None: ...

class PretrainRequest(_message.Message):
    __slots__ = ("name", "done", "total")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    done: int
    total: int
    def __init__(self, name: _Optional[str] = ..., done: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class PretrainResponse(_message.Message):
    __slots__ = ("done", "total")
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    done: int
    total: int
    def __init__(self, done: _Optional[int] = ..., total: _Optional[int] = ...) -> None: ...

class SaveRequest(_message.Message):
    __slots__ = ("name", "score", "prunable")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PRUNABLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    score: float
    prunable: bool
    def __init__(self, name: _Optional[str] = ..., score: _Optional[float] = ..., prunable: bool = ...) -> None: ...

class SaveResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class PublishRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class PublishResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ...) -> None: ...

class RollBackRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class RollBackResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("file",)
    FILE_FIELD_NUMBER: _ClassVar[int]
    file: bytes
    def __init__(self, file: _Optional[bytes] = ...) -> None: ...

class ImportRequest(_message.Message):
    __slots__ = ("name", "file")
    NAME_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    name: str
    file: bytes
    def __init__(self, name: _Optional[str] = ..., file: _Optional[bytes] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: AgentInfo
    def __init__(self, info: _Optional[_Union[AgentInfo, _Mapping]] = ...) -> None: ...

class ExportOnnxRequest(_message.Message):
    __slots__ = ("agent",)
    AGENT_FIELD_NUMBER: _ClassVar[int]
    agent: str
    def __init__(self, agent: _Optional[str] = ...) -> None: ...

class ExportOnnxResponse(_message.Message):
    __slots__ = ("file",)
    FILE_FIELD_NUMBER: _ClassVar[int]
    file: bytes
    def __init__(self, file: _Optional[bytes] = ...) -> None: ...

class GetLocalPolicyRequest(_message.Message):
    __slots__ = ("agent", "explore", "tag")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    agent: str
    explore: bool
    tag: str
    def __init__(self, agent: _Optional[str] = ..., explore: bool = ..., tag: _Optional[str] = ...) -> None: ...

class GetLocalPolicyResponse(_message.Message):
    __slots__ = ("tag", "model")
    TAG_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    tag: str
    model: bytes
    def __init__(self, tag: _Optional[str] = ..., model: _Optional[bytes] = ...) -> None: ...
