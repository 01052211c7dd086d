"""The array operations that networks and optimisers are made of, in two interchangeable sets.

`portable` states each one in torch, for any device. `compiled` has the same names and arguments in
numba, for one CPU core: there, a small network in torch is mostly dispatch and memory traffic.
For the same reason, the code between compiled kernels works on NumPy views of the tensors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import typeof
from torch import Tensor

from agentd.learners.kernels import compiled, fixed_point, portable, products
from agentd.targets import Array

Step = Callable[[], Any]


class Kernels:
    """Binds operations to their buffers once, so that running one costs a bare call."""

    def __init__(self, device: torch.device, *, use_compiled: bool) -> None:
        self._device, self._use_compiled = device, use_compiled
        self.library: Any = np if use_compiled else torch

    def member_groups(self, members: int) -> list[int] | list[slice]:
        """Indices into the members' axis: one member at a time stays in cache, a GPU wants all."""
        return list(range(members)) if self._use_compiled else [slice(None)]

    def bind(self, name: str, *arguments: Any) -> Step:
        if self._use_compiled:
            return _bind_compiled(getattr(compiled, name), *arguments)
        return partial(getattr(portable, name), *arguments)

    def bind_product(
        self,
        out: Tensor,
        left: Tensor,
        right: Tensor,
        bias: Tensor | None = None,
        *,
        relu: bool = False,
        flips: tuple[bool, bool] = (False, False),
        rough: bool = False,
    ) -> Step:
        """`portable.multiply`. If `rough`, it may be done in 16 bits."""
        if not self._use_compiled:
            return self.bind("multiply", out, left, right, bias, relu, *flips)
        rows, width = out.shape
        module = fixed_point if rough and fixed_point.suits(rows, left.numel() // rows, width, flips[1]) else products
        addend = np.zeros(width, np.float32) if bias is None else bias
        return _bind_compiled(module.multiply, out, left, right, addend, relu, *flips)

    def bind_convolution(self, name: str, *arguments: Any, of_grid: bool) -> Step:
        """Images are left to torch on any device: they are dense, and large enough for its threads."""
        if of_grid or not self._use_compiled:
            return self.bind(name, *arguments)
        return partial(
            getattr(portable, name), *(each[None] if isinstance(each, Tensor) else each for each in arguments)
        )

    def bind_copy(self, out: Tensor, source: Tensor) -> Step:
        return partial(self.view(out).__setitem__, ..., self.view(source))

    def view(self, tensor: Tensor) -> Array:
        return tensor.numpy() if self._use_compiled else tensor

    def from_host(self, array: np.ndarray) -> Array:
        return array if self._use_compiled else torch.from_numpy(array).to(self._device)

    def to_host(self, array: Array) -> np.ndarray:
        return array if self._use_compiled else array.cpu().numpy()


def _bind_compiled(kernel: Any, *arguments: Any) -> Step:
    arrays = [value.numpy() if isinstance(value, Tensor) else value for value in arguments]
    if not kernel.overloads:
        # Now, so that no client's step waits for the compiler.
        kernel.compile(tuple(map(typeof, arrays)))
    return partial(kernel, *arrays)
