"""Ensembles of any module, with their parameters in one flat buffer."""

import copy
import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from agentd.kernels import kernels_for
from agentd.networks.layers import Block, Stack

_seeding = threading.Lock()


class Template:
    """What the members of an ensemble have in common. Their module is called with features and extra inputs."""

    def __init__(self, build: Callable[[], nn.Module], inputs: int) -> None:
        self._build, self.inputs = build, inputs
        self.prototype = self._built(0)
        self.architecture = self.prototype.architecture if isinstance(self.prototype, Stack) else None
        state, first_names = self.prototype.state_dict(keep_vars=True), dict[int, str]()
        # A tensor that two layers share is stored once.
        self._stored_as = {name: first_names.setdefault(id(tensor), name) for name, tensor in state.items()}
        stored = {name: state[name] for name in first_names.values()}
        self.shapes = {name: tuple(tensor.shape) for name, tensor in stored.items() if tensor.requires_grad}
        self.untrained = {name: tensor for name, tensor in stored.items() if not tensor.requires_grad}
        """Buffers and frozen parameters."""
        self.size = sum(map(_padded, self.shapes.values()))
        layers = [block.layer for block in self.prototype.modules() if isinstance(block, Block)]
        self.cost = self.size + sum((layer.positions - 1) * layer.inputs * layer.outputs for layer in layers)
        """Roughly the multiplications that one row takes in one member's forward pass."""
        self.activations = inputs + sum(layer.inputs + 2 * layer.width for layer in layers) + math.isqrt(self.size)
        """Roughly the floats that it takes."""

    def first_values(self, generator: np.random.Generator, he_normal: bool) -> dict[str, Tensor]:
        """One member's. A user's module starts as it would by itself, from our seed."""
        module = self.prototype if self.architecture else self._built(int(generator.integers(2**63)))
        values = module.state_dict()
        for prefix, block in module.named_modules():
            if isinstance(block, Block):
                for name, array in block.first_values(generator, he_normal).items():
                    values[f"{prefix}.{name}"] = torch.from_numpy(array)
        return values

    def bind(self, arrays: dict[str, Tensor], device: torch.device) -> nn.Module:
        """A module that works on these very arrays."""
        tensors = {name: nn.Parameter(array) if name in self.shapes else array for name, array in arrays.items()}
        module = copy.deepcopy(self.prototype)
        module.load_state_dict({name: tensors[stored] for name, stored in self._stored_as.items()}, assign=True)
        return module.to(device)

    def _built(self, seed: int) -> nn.Module:
        # Torch's layers draw from its global generator, which is put back as it was.
        with _seeding, torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            torch.default_generator.manual_seed(seed)
            return self._build()


def _padded(shape: tuple[int, ...]) -> int:
    """Each array starts on a cache line."""
    return -(-math.prod(shape) // 16) * 16


class Weights:
    """One [members, size] buffer, with a named view of each parameter. Call it to run every member.

    Flat buffers make an optimiser step or a target update a single operation, and let the modules and the compiled
    passes share them.
    """

    def __init__(self, template: Template, flat: Tensor, untrained: dict[str, Tensor]) -> None:
        self.template, self.flat, self.untrained = template, flat, untrained
        self.members = len(flat)
        self.kernels = kernels_for(flat.device)
        self._on_host: Weights | None = None
        self._host_is_current = False

    @classmethod
    @torch.inference_mode(False)  # an embedded agent may be made under the caller's, and could then never learn
    def zeros(cls, template: Template, members: int, device: torch.device) -> Self:
        untrained = {name: torch.stack([tensor] * members).to(device) for name, tensor in template.untrained.items()}
        return cls(template, torch.zeros(members, template.size, dtype=torch.float32, device=device), untrained)

    @cached_property
    def parameters(self) -> dict[str, Tensor]:
        arrays, start = {}, 0
        for name, shape in self.template.shapes.items():
            arrays[name] = self.flat[:, start : start + math.prod(shape)].view(self.members, *shape)
            start += _padded(shape)
        return arrays

    @cached_property
    def modules(self) -> list[nn.Module]:
        arrays = self.parameters | self.untrained
        each = ({name: array[member] for name, array in arrays.items()} for member in range(self.members))
        with torch.inference_mode(False):
            return [self.template.bind(own, self.flat.device).eval() for own in each]

    def __call__(self, features: Tensor, extra: Tensor | None = None) -> Tensor:
        """[members, rows, outputs]."""
        outputs = [module(features, extra) for module in self.modules]
        return torch.stack(outputs) if len(outputs) > 1 else outputs[0][None]

    def for_updates(self, product_type: torch.dtype, training: bool) -> "Weights":
        """The same numbers under modules of their own, so that acting is never rounded or in training mode."""
        twin = Weights(self.template, self.flat, self.untrained)
        for module in twin.modules:
            for block in module.train(training).modules():
                if isinstance(block, Block) and block.layer.hidden:
                    block.product_type = product_type
        return twin

    def initialise(self, generator: np.random.Generator, he_normal: bool = False) -> None:
        for member in range(self.members):
            values = self.template.first_values(generator, he_normal)
            for name, array in (self.parameters | self.untrained).items():
                array[member].copy_(values[name])

    def scale_outputs(self, factor: float) -> None:
        """The last module with parameters is linear in them: a dense layer, or the gain after a user's network."""
        last = next(reversed(self.parameters)).rpartition(".")[0]
        for name, array in self.parameters.items():
            if name.rpartition(".")[0] == last:
                array.mul_(factor)
        self.changed()

    def member(self, index: int) -> "Weights":
        """A view of one member."""
        rows = slice(index, index + 1)
        return Weights(self.template, self.flat[rows], {name: array[rows] for name, array in self.untrained.items()})

    @torch.inference_mode(False)
    def clone(self) -> "Weights":
        untrained = {name: torch.empty_like(array) for name, array in self.untrained.items()}
        twin = Weights(self.template, torch.empty_like(self.flat), untrained)
        twin.copy_from(self)
        return twin

    def copy_from(self, other: "Weights") -> None:
        # Not torch's own copy, which wakes its threads; they then spin on cores that simulators need.
        self.kernels.bind_copy(self.flat, other.flat)()
        self.copy_untrained_from(other)
        self.changed()

    def copy_untrained_from(self, other: "Weights") -> None:
        for name, array in self.untrained.items():
            array.copy_(other.untrained[name])

    def on_host(self) -> "Weights":
        """A copy in main memory, as of the last call of `changed` or later."""
        twin = self._on_host or Weights.zeros(self.template, self.members, torch.device("cpu"))
        if not self._host_is_current:
            twin.flat.copy_(self.flat)
            twin.copy_untrained_from(self)
            self._on_host, self._host_is_current = twin, True
        return twin

    def changed(self) -> None:
        self._host_is_current = False

    @torch.inference_mode(False)
    def zeros_like(self) -> "Weights":
        """For a gradient or a moment."""
        return Weights(self.template, torch.zeros_like(self.flat), {})

    def named(self, prefix: str) -> dict[str, Tensor]:
        return {f"{prefix}.{name}": array for name, array in (self.parameters | self.untrained).items()}
