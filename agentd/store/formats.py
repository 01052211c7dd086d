"""What the store's files and exported files hold. docs/store.md describes them."""

import json
import zlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
import safetensors.numpy
from google.protobuf import json_format
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from agentd.learners.base import Arrays
from agentd.store import migrations
from agentd_client import messages
from agentd_client.errors import Diverged, InvalidInput
from agentd_client.records import AgentSpec, Stats, VersionInfo
from agentd_client.v1 import agentd_pb2 as pb

_EXPORT_HEADER = "agentd.json"


def _fits_the_wire(stats: Stats) -> Stats:
    if not all(0 <= value < 2**62 for value in vars(stats).values() if isinstance(value, int)):
        raise ValueError("a count is out of range")
    return stats


CheckedStats = Annotated[Stats, AfterValidator(_fits_the_wire)]
Number = Annotated[int, Field(ge=0, lt=2**62)]


class NewerFormatError(ValueError):
    pass


class Document(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[1, 2] = 2

    @classmethod
    def read(cls, content: bytes) -> Self:
        """Raises ValueError, with a short reason."""
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("format",):
                raise NewerFormatError(f"it has format {problem['input']!r:.20}, so it needs a newer agentd") from None
            raise ValueError(" ".join([*map(str, problem["loc"]), problem["msg"]])) from None


class Definition(Document):
    """agent.json. The `id` tells an agent from a later one of the same name."""

    id: str
    spec: dict[str, Any]


class StoredFile(BaseModel):
    size: int
    crc32: int


class Version(Document):
    """version.json."""

    saved_at: float
    kept: bool
    score: float | None
    stats: CheckedStats
    files: dict[str, StoredFile]
    learner: dict[str, Any] | None

    @cached_property
    def identity(self) -> Hashable:
        """Tells it from any other version that has had its number, as after a backup is restored."""
        return self.saved_at, *((file.size, file.crc32) for file in self.files.values())

    def info(self, number: int) -> VersionInfo:
        return VersionInfo(number, self.saved_at, self.kept, self.score, self.stats)


class Publications(Document):
    """published.json. The last of `history` is served, and None stands for NAME@latest."""

    history: list[Number | None]


class _ExportHeader(Document):
    spec: dict[str, Any]
    stats: CheckedStats
    crc32: int


@dataclass(frozen=True)
class Checkpoint:
    """What goes into one version. An imported or untrained one has no learner state."""

    policy: Arrays
    stats: Stats
    learner_arrays: Arrays | None = None
    learner_values: dict[str, Any] | None = None


def spec_to_json(spec: AgentSpec) -> dict[str, Any]:
    document = json_format.MessageToDict(messages.encode(spec), preserving_proto_field_name=True)
    return document | {"settings": spec.settings}


def spec_from_json(document: dict[str, Any], format: int) -> AgentSpec:
    try:
        spec = messages.decode(json_format.ParseDict(document, pb.AgentSpec()))
        return migrations.spec(spec) if format == 1 else spec
    except (json_format.ParseError, KeyError, OverflowError, TypeError) as error:
        raise ValueError(f"{error!s:.200}") from None


def to_numpy(arrays: Arrays) -> dict[str, np.ndarray]:
    """Contiguous arrays to write, copied only where they must be. Refuses any that is not finite."""
    plain = {
        name: np.asarray(array.cpu().numpy() if isinstance(array, Tensor) else array, order="C")
        for name, array in arrays.items()
    }
    for name, array in plain.items():
        if array.dtype.kind == "f" and array.size and not np.isfinite([array.min(), array.max()]).all():
            raise Diverged(f"{name} is not finite")
    return plain


def checksum(arrays: Mapping[str, np.ndarray], spec: dict[str, Any]) -> int:
    crc = zlib.crc32(json.dumps(spec, sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].tobytes(), crc)
    return crc


def export(spec: AgentSpec, checkpoint: Checkpoint) -> bytes:
    arrays, document = to_numpy(checkpoint.policy), spec_to_json(spec)
    header = _ExportHeader(spec=document, stats=checkpoint.stats, crc32=checksum(arrays, document))
    encoded = np.frombuffer(header.model_dump_json().encode(), np.uint8)
    return safetensors.numpy.save(arrays | {_EXPORT_HEADER: encoded})


def read_export(file: bytes) -> tuple[AgentSpec, Checkpoint]:
    try:
        arrays = safetensors.numpy.load(file)
        header = _ExportHeader.read(arrays.pop(_EXPORT_HEADER).tobytes())
        if checksum(arrays, header.spec) != header.crc32:
            raise ValueError("its checksum does not match")
        spec = spec_from_json(header.spec, header.format)
        policy = migrations.policy(arrays, spec, header.stats.steps) if header.format == 1 else arrays
        stats = migrations.stats(header.stats) if header.format == 1 else header.stats
        return spec, Checkpoint(to_numpy(policy), replace(stats, lag=0))
    except (SafetensorError, LookupError, TypeError, ValueError, Diverged) as error:
        raise InvalidInput(f"this is not a whole file from `agentd export` ({error!s:.200})") from None
