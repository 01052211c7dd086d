"""The array operations that networks and optimisers are made of, in two interchangeable sets.

`portable` states each one in torch, for any device. `compiled` has the same names and arguments in
numba, for one CPU core: there, a small network in torch is mostly dispatch and memory traffic.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from agentd.learners.kernels import compiled, portable


def compile_all() -> None:
    """Compiles the kernels, or loads them from numba's cache, so that no step has to wait for that."""
    matrix, row = np.zeros((1, 1), np.float32), np.zeros(1, np.float32)
    compiled.linear(matrix, matrix, matrix, row, True)
    compiled.weight_gradient(matrix, row, matrix, matrix)
    compiled.input_gradient(matrix, matrix, matrix)
    compiled.relu_gradient(matrix, matrix)
    compiled.norm_relu(matrix, matrix, row, row, row)
    compiled.norm_relu_gradient(matrix, row, row, matrix, matrix, row, row)
    compiled.patches(matrix.reshape((1,) * 5), matrix.reshape((1,) * 4), 1, 1)
    compiled.descend(row, row, row, row, 0.0, 0.0, True, True, 0.0, 1.0, 1.0)


class Kernels:
    """Binds operations to their buffers once, so that running one costs a bare call."""

    def __init__(self, *, use_compiled: bool) -> None:
        self._use_compiled = use_compiled

    def member_groups(self, members: int) -> list[int] | list[slice]:
        """Indices into the members' axis: one member at a time stays in cache, a GPU wants all."""
        return list(range(members)) if self._use_compiled else [slice(None)]

    def bind(self, name: str, *arguments: Any) -> Callable[..., None]:
        if not self._use_compiled:
            return partial(getattr(portable, name), *arguments)
        arrays = (value.numpy() if isinstance(value, Tensor) else value for value in arguments)
        return partial(getattr(compiled, name), *arrays)
