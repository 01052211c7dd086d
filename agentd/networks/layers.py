"""The built-in network: its shape, and the module that defines what it computes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agentd.kernels.portable import NORM_EPSILON


class Convolution(NamedTuple):
    filters: int
    size: int
    stride: int


class Layer(NamedTuple):
    """A dense layer applied at each of `positions` patches; a plain dense layer has one."""

    inputs: int
    outputs: int
    hidden: bool
    convolution: Convolution | None = None
    image: tuple[int, ...] = ()
    grid: tuple[int, ...] = ()

    @property
    def positions(self) -> int:
        return math.prod(self.grid)

    @property
    def width(self) -> int:
        return self.positions * self.outputs


@dataclass(frozen=True)
class Architecture:
    """Convolutions, then ReLU layers, then a linear one. `extra` inputs join before the first dense layer."""

    input_shape: tuple[int, ...]
    convolutions: tuple[Convolution, ...]
    hidden: tuple[int, ...]
    outputs: int
    layer_norm: bool
    extra: int = 0
    norm_by_position: bool = False
    is_pixels: bool = False
    """Its input is an image of bytes, divided by 255."""

    @cached_property
    def layers(self) -> list[Layer]:
        layers, shape = [], self.input_shape
        for convolution in self.convolutions:
            filters, size, stride = convolution
            grid = tuple((side - size) // stride + 1 for side in shape[:2])
            layers.append(Layer(size * size * shape[2], filters, True, convolution, shape, grid))
            shape = (*grid, filters)
        inputs = math.prod(shape) + self.extra
        for width in self.hidden:
            layers.append(Layer(inputs, width, hidden=True))
            inputs = width
        return [*layers, Layer(inputs, self.outputs, hidden=False)]

    def norm_span(self, layer: Layer) -> int:
        """How many of its outputs are standardised together; 0 if none are."""
        return 0 if not (layer.hidden and self.layer_norm) else layer.outputs if self.norm_by_position else layer.width


class Block(nn.Module):
    """One layer. Pictures are flattened with their channels last.

    Its parameters take no memory until a `Weights` supplies them, so that an agent can be sized before it is made.
    """

    product_type = torch.float32
    """Updates may round the operands of a hidden layer's product."""

    def __init__(self, layer: Layer, norm_span: int) -> None:
        super().__init__()
        self.layer, self.norm_span = layer, norm_span
        self.weight, self.bias = _blank(layer.inputs, layer.outputs), _blank(layer.outputs)
        if norm_span:
            self.gain, self.shift = _blank(norm_span), _blank(norm_span)

    def forward(self, values: Tensor) -> Tensor:
        layer = self.layer
        values, weight, bias = (each.to(self.product_type) for each in (values, self.weight, self.bias))
        if layer.convolution:
            filters, size, stride = layer.convolution
            planes = values.reshape(-1, *layer.image).permute(0, 3, 1, 2)
            kernel = weight.view(size, size, -1, filters).permute(3, 2, 0, 1)
            values = functional.conv2d(planes, kernel, bias, stride).permute(0, 2, 3, 1).reshape(-1, layer.width)
        else:
            values = torch.addmm(bias, values, weight)
        if self.norm_span:
            spans = values.float().reshape(-1, self.norm_span)
            values = functional.layer_norm(spans, [self.norm_span], self.gain, self.shift, NORM_EPSILON)
            values = values.reshape(-1, layer.width)
        return values.relu() if layer.hidden else values

    def first_values(self, generator: np.random.Generator, he_normal: bool) -> dict[str, np.ndarray]:
        """Uniform within 1 / sqrt(fan-in), as torch's own layers start; or as in He et al. 2015."""
        bound, shape = self.layer.inputs**-0.5, self.weight.shape
        if he_normal:
            linear = {"weight": generator.normal(0, 2**0.5 * bound, shape), "bias": np.zeros(shape[1])}
        else:
            linear = {name: generator.uniform(-bound, bound, getattr(self, name).shape) for name in ("weight", "bias")}
        return linear | ({"gain": np.ones(self.norm_span), "shift": np.zeros(self.norm_span)} if self.norm_span else {})


def _blank(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape, dtype=torch.float32, device="meta"))


class Stack(nn.ModuleList):
    """From [rows, features], and [rows, extra] if the architecture has any, to [rows, outputs]."""

    def __init__(self, architecture: Architecture, headless: bool = False) -> None:
        """A `headless` one stops at its last hidden layer."""
        layers = architecture.layers[:-1] if headless else architecture.layers
        super().__init__([Block(layer, architecture.norm_span(layer)) for layer in layers])
        self.architecture = architecture

    def forward(self, values: Tensor, extra: Tensor | None = None) -> Tensor:
        for index, block in enumerate(self):
            if extra is not None and index == len(self.architecture.convolutions):
                values = torch.cat([values, extra], 1)
            values = block(values)
        return values.float()
