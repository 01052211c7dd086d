"""Records to and from the wire's messages, whose fields have the same names."""

import dataclasses
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct
from gymnasium import Space

from agentd_client import limits, records, spaces, tensors
from agentd_client.errors import InvalidInput, LimitExceeded
from agentd_client.v1 import agentd_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["AgentService"]


def encode(record: Any) -> Any:
    if isinstance(record, Space):
        return spaces.encode(record)
    if isinstance(record, np.ndarray):
        return tensors.encode(record)
    if isinstance(record, list):
        return [encode(item) for item in record]
    if not dataclasses.is_dataclass(record):
        return record
    fields = {name: encode(value) for name, value in vars(record).items()}
    if isinstance(record, records.AgentSpec):
        fields["settings"] = Struct()
        try:
            fields["settings"].update(record.settings)
        except (OverflowError, ValueError) as error:
            raise InvalidInput(f"the settings cannot be sent: {error}") from None
    return getattr(pb, type(record).__name__)(**fields)


def decode(message: Any) -> Any:
    if isinstance(message, pb.Space):
        return spaces.decode(message)
    if isinstance(message, pb.Tensor):
        return tensors.decode(message).copy()
    if isinstance(message, Struct):
        if message.ByteSize() > limits.SETTINGS_BYTES:
            raise LimitExceeded(f"settings may take at most {limits.SETTINGS_BYTES:,} bytes")
        try:
            return _with_integers(MessageToDict(message))
        except ValueError:
            raise InvalidInput("settings must be finite") from None
    fields = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type is None:
            fields[field.name] = None if field.has_presence and not message.HasField(field.name) else value
        elif field.has_presence:
            fields[field.name] = decode(value)
        elif field.message_type.GetOptions().map_entry:
            fields[field.name] = dict(sorted(value.items()))
        else:
            fields[field.name] = [decode(item) for item in value]
    return getattr(records, message.DESCRIPTOR.name)(**fields)


def _with_integers(value: Any) -> Any:
    """A Struct has only doubles."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in sorted(value.items())}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
