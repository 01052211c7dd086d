"""A graph's inputs, and how they become a network's features or a table's row."""

import numpy as np

from agentd.interop.onnx.graph import Graph, Value
from agentd.interop.sb3.policies import ImportedPolicy
from agentd.networks.encoding import Encoding
from agentd.networks.features import Features
from agentd_client.layout import Part


def learned_features(graph: Graph, features: Features) -> Value:
    """As `Features.write`."""
    encoding = features.encoding
    # numpy keeps the precision of a wide observation until it has been centred.
    dtype = np.result_type(np.float32, *([encoding.parts[0].dtype] if _is_one_measurement(encoding) else []))
    flat = _flattened(graph, encoding, dtype)
    if encoding.has_statistics:
        low, high, shift, scale = (array.astype(dtype) for array in features.transform)
        flat = graph.clip(flat, low, high)
        if features.standardise:
            flat = graph.apply("Mul", graph.apply("Sub", flat, shift), scale)
    flat = graph.cast(flat, np.float32)
    return graph.apply("Div", flat, np.float32(255)) if encoding.is_pixels else flat


def imported_features(graph: Graph, policy: ImportedPolicy) -> Value:
    """As `ImportedPolicy.inputs`. Some runtimes lack float64, so only a shift, which needs it, gets it."""
    dtype = np.dtype(np.float64 if policy.shift.any() else np.float32)
    shift, scale, limit = (array.astype(dtype) for array in (policy.shift, policy.scale, policy.limit))
    flat = graph.apply("Mul", graph.apply("Sub", _flattened(graph, policy.encoding, dtype), shift), scale)
    return graph.cast(graph.clip(flat, -limit, limit), np.float32)


def state_numbers(graph: Graph, parts: list[Part]) -> Value:
    """As `States.number`: row-major over every element of every part."""
    digits = graph.join([_digits(graph, part) for part in parts])
    counts = np.concatenate([part.counts.ravel() for part in parts])
    strides = counts.prod() // counts.cumprod()
    return graph.apply("ReduceSum", graph.apply("Mul", digits, strides), np.array([1], np.int64), keepdims=0)


def _is_one_measurement(encoding: Encoding) -> bool:
    return len(encoding.parts) == 1 and not encoding.parts[0].is_categorical


def _flattened(graph: Graph, encoding: Encoding, dtype: np.dtype) -> Value:
    """As `Encoding.flatten`."""
    columns = [_one_hot(graph, part) if part.is_categorical else _rows(graph, part) for part in encoding.parts]
    flat = graph.join([graph.cast(column, dtype) for column in columns])
    if not encoding.frames:
        return flat
    channels_last = graph.apply("Transpose", graph.reshape(flat, *encoding.frames), perm=[0, 2, 3, 1, 4])
    return graph.reshape(channels_last, encoding.size)


def _rows(graph: Graph, part: Part) -> Value:
    rows = graph.input(f"observation/{part.name}" if part.path else "observation", part.dtype, part.shape)
    return rows if len(part.shape) == 1 else graph.reshape(rows, part.size)


def _digits(graph: Graph, part: Part) -> Value:
    return graph.apply("Sub", graph.cast(_rows(graph, part), np.int64), part.starts.ravel())


def _one_hot(graph: Graph, part: Part) -> Value:
    counts = part.counts.ravel()
    repeated = graph.apply("Gather", _digits(graph, part), np.arange(part.size).repeat(counts), axis=1)
    return graph.apply("Equal", repeated, np.concatenate([np.arange(count) for count in counts]))
