"""The passes of a `Stack` without torch: fixed buffers, and a list of kernels bound to them."""

import math
from contextvars import ContextVar
from typing import NamedTuple

import torch
from torch import Tensor

from agentd.kernels import CompiledKernels, Kernels, Step, bind_compiled, patches
from agentd.networks.layers import Layer
from agentd.networks.weights import Weights
from agentd.targets import Array

# The kernels use one core, where torch shares a batch of images among its threads.
_SHARED_IMAGES, _MANY_THREADS = 8, 4

between_kernels: ContextVar[Step | None] = ContextVar("between_kernels", default=None)
"""Set for one thread, such as a background learner's."""


def knows(weights: Weights, kernels: Kernels, rows: int) -> bool:
    """Whether these kernels should run the network on that many rows."""
    architecture = weights.template.architecture
    if architecture and architecture.is_pixels:
        is_shared_out = rows >= _SHARED_IMAGES and torch.get_num_threads() >= _MANY_THREADS
        return isinstance(kernels, CompiledKernels) and not is_shared_out
    return architecture is not None and len(architecture.convolutions) <= kernels.most_convolutions


def _run(steps: list[Step]) -> None:
    pause = between_kernels.get()
    for step in steps:
        step()
        if pause:
            pause()


class _Buffers(NamedTuple):
    """One layer's activations, each [members, rows, ...]."""

    source: Tensor  # what the layer before gave
    inputs: Tensor  # the same, or with the extra inputs joined
    linear: Tensor
    inverse_std: Tensor
    out: Tensor


class Forward:
    """Fill `input` [rows, features] and `extra`, then call this for [members, rows, outputs].

    The result is a buffer that the next call overwrites. A `rough` pass, and a backward pass through it, may
    round the operands of hidden layers.
    """

    def __init__(self, weights: Weights, rows: int, rough: bool = False, kernels: Kernels | None = None) -> None:
        self.weights, self.rows = weights, rows
        self.kernels = kernels or weights.kernels
        assert weights.template.architecture
        self.architecture = architecture = weights.template.architecture
        self.rough = rough and not architecture.is_pixels  # their batches are too small to gain by it
        self.joining_layer = len(architecture.convolutions)
        features = math.prod(architecture.input_shape)
        if architecture.convolutions:
            source = own = weights.flat.new_zeros(rows, features, dtype=torch.uint8 if architecture.is_pixels else None)
            self._extra = weights.flat.new_zeros(rows, architecture.extra)
        else:
            source = weights.flat.new_zeros(rows, features + architecture.extra)
            own, self._extra = source[:, :features], source[:, features:]
        self.input, self.extra = weights.kernels.view(own), weights.kernels.view(self._extra)
        source = source.expand(weights.members, -1, -1)

        self.buffers = []
        for layer in architecture.layers:
            inputs = source if layer.convolution or source.shape[-1] == layer.inputs else self.allocate(layer.inputs)
            linear = self.allocate(layer.width)
            out = self.allocate(layer.width) if self.has_norm(layer) else linear
            inverse_std = self.allocate(layer.width // (architecture.norm_span(layer) or layer.width)).flatten(1)
            self.buffers.append(_Buffers(source, inputs, linear, inverse_std, out))
            source = out
        self.output = weights.kernels.view(source)
        self._steps = [
            step
            for group in weights.kernels.member_groups(weights.members)
            for index in range(len(self.buffers))
            for step in self._layer_steps(index, group)
        ]

    def __call__(self) -> Array:
        _run(self._steps)
        return self.output

    def allocate(self, *shape: int) -> Tensor:
        return self.weights.flat.new_zeros(self.weights.members, self.rows, *shape)

    def has_norm(self, layer: Layer) -> bool:
        return layer.hidden and self.architecture.layer_norm

    def takes_patches(self, layer: Layer) -> bool:
        return self.architecture.is_pixels and bool(layer.convolution or layer.outputs % patches.WIDE == 0)

    def _layer_steps(self, index: int, group: int | slice) -> list[Step]:
        layer, kernels = self.architecture.layers[index], self.kernels
        source, inputs, linear, inverse_std, out = (buffer[group] for buffer in self.buffers[index])
        own = _layer_arrays(self.weights, index, group)
        steps: list[Step] = []
        if source.shape != inputs.shape:
            steps.append(kernels.bind_copy(inputs[..., : source.shape[-1]], source))
            steps.append(kernels.bind_copy(inputs[..., source.shape[-1] :], self._extra))
        relu, rough = layer.hidden and not self.has_norm(layer), self.rough and layer.hidden
        if self.takes_patches(layer):
            convolve, maps = patches.convolve if index else patches.convolve_pixels, _in_spans(linear, layer.outputs)
            steps.append(bind_compiled(convolve, maps, _patches(inputs, layer), own["weight"], own["bias"], relu))
        elif layer.convolution:
            steps.append(
                kernels.bind("convolve", _maps(linear, layer), _images(source, layer), own["weight"], own["bias"], relu)
            )
        else:
            steps.append(
                kernels.bind_product(linear, inputs, own["weight"], own["bias"], relu, False, False, rough=rough)
            )
        if self.has_norm(layer):
            out, linear = (_in_spans(buffer, own["gain"].shape[-1]) for buffer in (out, linear))
            steps.append(kernels.bind("norm_relu", out, linear, inverse_std, own["gain"], own["shift"]))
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
        layers = forward.architecture.layers
        self._d_out = [forward.allocate(layer.width) for layer in layers]
        self._d_extra = forward.allocate(forward.architecture.extra)
        self.d_output, self.d_extra = weights.kernels.view(self._d_out[-1]), weights.kernels.view(self._d_extra)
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
        layer, kernels = forward.architecture.layers[index], forward.kernels
        source, inputs, linear, inverse_std, out = (buffer[group] for buffer in forward.buffers[index])
        own, d_own = _layer_arrays(weights, index, group), _layer_arrays(self._gradient, index, group)
        d_out = self._d_out[index][group]
        steps: list[Step] = []
        if forward.has_norm(layer):
            d_spans, out, linear = (_in_spans(buffer, own["gain"].shape[-1]) for buffer in (d_out, out, linear))
            saved = out, linear, inverse_std, own["gain"]
            steps.append(kernels.bind("norm_relu_gradient", d_spans, d_own["gain"], d_own["shift"], *saved))
        elif layer.hidden:
            steps.append(kernels.bind("relu_gradient", d_out, out))

        weight, d_source = own["weight"], self._d_out[index - 1][group] if index else None
        if self._for_weights:
            steps.append(kernels.bind("column_sums", d_own["bias"], _in_spans(d_out, layer.outputs)))
        if layer.convolution and forward.takes_patches(layer):
            d_out = _in_spans(d_out, layer.outputs)
            if d_source is not None:
                steps.append(bind_compiled(patches.image_gradient, _patches(d_source, layer), d_out, weight))
            gradient = patches.weight_gradient if index else patches.pixel_weight_gradient
            return [*steps, bind_compiled(gradient, d_own["weight"], d_out, _patches(source, layer))]
        if layer.convolution:
            return [
                *steps,
                kernels.bind("convolve_gradient", d_own["weight"], _maps(d_out, layer), _images(source, layer)),
            ]

        def product(out: Tensor, left: Tensor, right: Tensor, flips: tuple[bool, bool]) -> Step:
            return kernels.bind_product(out, left, right, None, False, *flips, rough=forward.rough and layer.hidden)

        if self._for_weights:
            steps.append(product(d_own["weight"], inputs, d_out, flips=(True, False)))
        if not self._for_weights and index == forward.joining_layer:
            extra_rows = weight[..., -forward.architecture.extra :, :]
            steps.append(product(self._d_extra[group], d_out, extra_rows, flips=(False, True)))
        elif d_source is not None:
            steps.append(product(d_source, d_out, weight[..., : source.shape[-1], :], flips=(False, True)))
        return steps


def _layer_arrays(weights: Weights, index: int, group: int | slice) -> dict[str, Tensor]:
    prefix = f"{index}."
    return {
        name.removeprefix(prefix): array[group] for name, array in weights.parameters.items() if name.startswith(prefix)
    }


def _in_spans(buffer: Tensor, span: int) -> Tensor:
    return buffer.view(*buffer.shape[:-2], -1, span)


def _patches(buffer: Tensor, layer: Layer) -> patches.View:
    """A dense layer sees a picture of one pixel."""
    _, size, stride = layer.convolution or (0, 1, 1)
    return patches.of(buffer.numpy().reshape(len(buffer), *layer.image or (1, 1, -1)), size, stride)


def _images(buffer: Tensor, layer: Layer) -> Tensor:
    return buffer.unflatten(-1, layer.image)


def _maps(buffer: Tensor, layer: Layer) -> Tensor:
    return buffer.unflatten(-1, (*layer.grid, -1))
