"""The array operations under replay, optimisers and the fast passes, in a set for each kind of device.

`compiled` has them in numba, for one CPU core: there, a small network in torch is mostly dispatch and memory traffic.
For the same reason, the code between compiled kernels works on NumPy views of the tensors. For a GPU, `fused` has in
Triton those that torch would launch in pieces, and `portable` has the rest in torch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import typeof
from torch import Tensor

from agentd.kernels import compiled, fixed_point, portable, products
from agentd.kernels.vectors import HAS_BFLOAT16
from agentd.targets import Array

Step = Callable[[], Any]


class Kernels:
    """Binds the portable operations to their buffers once, so that running one costs a bare call."""

    library: Any = torch
    rough_type = torch.bfloat16
    """The quickest for torch's own products."""
    most_convolutions = -1
    """In a network that these kernels can run."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def member_groups(self, members: int) -> list[int] | list[slice]:
        """Indices into the members' axis. A GPU wants all at once."""
        return [slice(None)]

    def bind(self, name: str, *arguments: Any) -> Step:
        return partial(getattr(portable, name), *arguments)

    def bind_product(
        self, out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None, *options: bool, rough: bool
    ) -> Step:
        """`products.multiply`. If `rough`, its operands may be rounded to about three digits."""
        return self.bind("multiply", out, left, right, bias, *options, rough)

    def bind_copy(self, out: Tensor, source: Tensor) -> Step:
        return partial(self.view(out).__setitem__, ..., self.view(source))

    def view(self, tensor: Tensor) -> Array:
        return tensor

    @torch.inference_mode(False)
    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Of the NumPy `dtype`, or what `from_host` makes of it."""
        return self.from_host(np.zeros(0, dtype)).new_zeros(shape)

    @torch.inference_mode(False)
    def from_host(self, array: np.ndarray) -> Array:
        return _as_tensor(array).to(self.device, non_blocking=True)

    def upload(self, out: Tensor, array: np.ndarray) -> None:
        out.copy_(_as_tensor(array), non_blocking=True)

    def to_host(self, array: Array) -> np.ndarray:
        return array.cpu().numpy()


class FusedKernels(Kernels):
    most_convolutions = 0

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        # Late, since only CUDA builds of torch bring Triton.
        from agentd.kernels import fused

        self._fused = fused

    def bind(self, name: str, *arguments: Any) -> Step:
        return getattr(self._fused, name)(*arguments) if name in self._fused.__all__ else super().bind(name, *arguments)


class CompiledKernels(Kernels):
    library, most_convolutions = np, 1
    rough_type = torch.bfloat16 if HAS_BFLOAT16 else torch.float32

    def member_groups(self, members: int) -> list[int] | list[slice]:
        """One member at a time stays in cache."""
        return list(range(members))

    def bind(self, name: str, *arguments: Any) -> Step:
        return bind_compiled(getattr(compiled, name), *arguments)

    def bind_product(
        self, out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None, *options: bool, rough: bool
    ) -> Step:
        (rows, width), flips_right = out.shape, options[-1]
        suits = rough and fixed_point.suits(rows, left.numel() // rows, width, flips_right)
        addend = np.zeros(width, np.float32) if bias is None else bias
        return bind_compiled((fixed_point if suits else products).multiply, out, left, right, addend, *options)

    def view(self, tensor: Tensor) -> Array:
        return tensor.numpy()

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return np.zeros(shape, dtype)

    def from_host(self, array: np.ndarray) -> Array:
        return array

    def to_host(self, array: Array) -> np.ndarray:
        return array


HOST = CompiledKernels(torch.device("cpu"))


def kernels_for(device: torch.device) -> Kernels:
    return HOST if device.type == "cpu" else Kernels(device)


def _as_tensor(array: np.ndarray) -> Tensor:
    # Torch has few operations for wide unsigned integers.
    dtype = np.float64 if array.dtype.kind == "u" and array.itemsize > 1 else array.dtype
    return torch.from_numpy(np.require(array, dtype, ["C", "W"]))


def bind_compiled(kernel: Any, *arguments: Any) -> Step:
    arrays = [value.numpy() if isinstance(value, Tensor) else value for value in arguments]
    if not kernel.overloads:
        # Now, so that no client's step waits for the compiler.
        kernel.compile(tuple(map(typeof, arrays)))
    return partial(kernel, *arrays)
