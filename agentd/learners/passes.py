"""Forward and backward passes without autograd: fixed buffers, and a list of kernels bound to them."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from agentd.learners.networks import Layer, Weights

Step = Callable[[], Any]

between_kernels: ContextVar[Step | None] = ContextVar("between_kernels", default=None)
"""Set for one thread, such as a background learner's."""


def _run(steps: list[Step]) -> None:
    pause = between_kernels.get()
    for step in steps:
        step()
        if pause:
            pause()


class _Buffers(NamedTuple):
    """One layer's activations, each [members, rows, ...]."""

    source: Tensor  # what the layer before gave
    inputs: Tensor  # the same, or its patches, or with the extra inputs joined
    linear: Tensor
    inverse_std: Tensor
    out: Tensor


class Forward:
    """Fill `input` [rows, features] and `extra`, then call this for [members, rows, outputs].

    The result is a buffer that the next call overwrites.
    """

    def __init__(self, weights: Weights, rows: int) -> None:
        self.weights, self.rows = weights, rows
        architecture = weights.architecture
        self.joining_layer = len(architecture.convolutions)
        features = math.prod(architecture.input_shape)
        if architecture.convolutions:
            source = self.input = weights.flat.new_zeros(rows, features)
            self.extra = weights.flat.new_zeros(rows, architecture.extra)
        else:
            source = weights.flat.new_zeros(rows, features + architecture.extra)
            self.input, self.extra = source[:, :features], source[:, features:]
        source = source.expand(weights.members, -1, -1)

        self.buffers = []
        for layer in architecture.layers:
            inputs = source
            if layer.convolution or source.shape[-1] != layer.inputs:
                inputs = self.allocate(layer.positions * layer.inputs)
            linear = self.allocate(layer.width)
            out = self.allocate(layer.width) if self.has_norm(layer) else linear
            self.buffers.append(_Buffers(source, inputs, linear, self.allocate(), out))
            source = out
        self.output = source
        self._steps = [
            step
            for group in weights.kernels.member_groups(weights.members)
            for index in range(len(self.buffers))
            for step in self._layer_steps(index, group)
        ]

    def __call__(self) -> Tensor:
        _run(self._steps)
        return self.output

    def allocate(self, *shape: int) -> Tensor:
        return self.weights.flat.new_zeros(self.weights.members, self.rows, *shape)

    def has_norm(self, layer: Layer) -> bool:
        return layer.hidden and self.weights.architecture.layer_norm

    def _layer_steps(self, index: int, group: int | slice) -> list[Step]:
        layer, bind = self.weights.architecture.layers[index], self.weights.kernels.bind
        source, inputs, linear, inverse_std, out = (buffer[group] for buffer in self.buffers[index])
        own = _layer_arrays(self.weights, index, group)
        steps: list[Step] = []
        if layer.convolution:
            steps.append(bind("patches", _patches(inputs, layer), *_images(source, layer)))
        elif source.shape != inputs.shape:
            steps.append(partial(inputs[..., : source.shape[-1]].copy_, source))
            steps.append(partial(inputs[..., source.shape[-1] :].copy_, self.extra))
        relu = layer.hidden and not self.has_norm(layer)
        by_position = _by_position(linear, layer), _by_position(inputs, layer)
        steps.append(bind("linear", *by_position, own["weight"], own["bias"], relu))
        if self.has_norm(layer):
            steps.append(bind("norm_relu", out, linear, inverse_std, own["gain"], own["shift"]))
        return steps


class Backward:
    """After `forward` has run, fill `d_output` and call this.

    It overwrites `gradient` with the weights' gradient. With no `gradient`, it finds only `d_extra`,
    [members, rows, extra], which is how an actor climbs its critics.
    """

    def __init__(self, forward: Forward, gradient: Weights | None) -> None:
        self._forward = forward
        self._for_weights = gradient is not None
        weights = forward.weights
        self._gradient = gradient or weights.zeros_like()
        layers = weights.architecture.layers
        self._d_out = [forward.allocate(layer.width) for layer in layers]
        self.d_output = self._d_out[-1]
        self.d_extra = forward.allocate(weights.architecture.extra)
        first = 0 if self._for_weights else forward.joining_layer
        self._steps = [
            step
            for group in weights.kernels.member_groups(weights.members)
            for index in reversed(range(first, len(layers)))
            for step in self._layer_steps(index, group)
        ]

    def __call__(self) -> None:
        _run(self._steps)

    def _layer_steps(self, index: int, group: int | slice) -> list[Step]:
        forward, weights = self._forward, self._forward.weights
        layer, bind = weights.architecture.layers[index], weights.kernels.bind
        source, inputs, linear, inverse_std, out = (buffer[group] for buffer in forward.buffers[index])
        own, d_own = _layer_arrays(weights, index, group), _layer_arrays(self._gradient, index, group)
        d_out = self._d_out[index][group]
        steps: list[Step] = []
        if forward.has_norm(layer):
            saved = out, linear, inverse_std, own["gain"]
            steps.append(bind("norm_relu_gradient", d_out, d_own["gain"], d_own["shift"], *saved))
        elif layer.hidden:
            steps.append(bind("relu_gradient", d_out, out))

        d_out, weight = _by_position(d_out, layer), own["weight"]
        if self._for_weights:
            by_position = _by_position(inputs, layer)
            steps.append(bind("weight_gradient", d_own["weight"], d_own["bias"], by_position, d_out))
        if not self._for_weights and index == forward.joining_layer:
            extra_rows = weight[..., -weights.architecture.extra :, :]
            steps.append(bind("input_gradient", self.d_extra[group], d_out, extra_rows))
        elif index and layer.convolution:
            d_patches, d_source = inputs.new_zeros(inputs.shape), self._d_out[index - 1][group]
            d_images, *window = _images(d_source, layer)
            steps.append(bind("input_gradient", _by_position(d_patches, layer), d_out, weight))
            steps.append(bind("patches_gradient", d_images, _patches(d_patches, layer), *window))
        elif index:
            source_rows = weight[..., : source.shape[-1], :]
            steps.append(bind("input_gradient", self._d_out[index - 1][group], d_out, source_rows))
        return steps


def _layer_arrays(weights: Weights, index: int, group: int | slice) -> dict[str, Tensor]:
    prefix = f"{index}."
    return {
        name.removeprefix(prefix): array[group] for name, array in weights.arrays.items() if name.startswith(prefix)
    }


def _by_position(buffer: Tensor, layer: Layer) -> Tensor:
    return buffer.view(*buffer.shape[:-2], buffer.shape[-2] * layer.positions, -1)


def _patches(buffer: Tensor, layer: Layer) -> Tensor:
    assert layer.convolution
    return buffer.unflatten(-1, (*layer.grid, layer.convolution.size, -1))


def _images(buffer: Tensor, layer: Layer) -> tuple[Tensor, int, int]:
    assert layer.convolution
    return buffer.unflatten(-1, layer.image), layer.convolution.size, layer.convolution.stride
