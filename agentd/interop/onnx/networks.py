"""Networks in a graph. Each takes and gives [batch, features]."""

import numpy as np

from agentd.interop.onnx.graph import Graph, Value
from agentd.interop.sb3.policies import Activation, Mlp
from agentd.kernels.portable import NORM_EPSILON
from agentd.networks.layers import Layer
from agentd.networks.weights import Weights

# ONNX's defaults for these are torch's.
_OPERATORS = {
    "relu": "Relu",
    "tanh": "Tanh",
    "elu": "Elu",
    "leaky_relu": "LeakyRelu",
    "selu": "Selu",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
}


def learned_network(graph: Graph, weights: Weights, features: Value) -> Value:
    """The mean of its members."""
    arrays, architecture = {name: array.cpu().numpy() for name, array in weights.arrays.items()}, weights.architecture
    outputs = []
    for member in range(weights.members):
        own, values = {name: array[member] for name, array in arrays.items()}, features
        for index, layer in enumerate(architecture.layers):
            linear = own[f"{index}.weight"], own[f"{index}.bias"]
            if layer.convolution:
                values = _convolution(graph, layer, values, *linear)
            else:
                values = graph.apply("Gemm", values, *linear)
            if layer.hidden and architecture.layer_norm:
                affine = own[f"{index}.gain"], own[f"{index}.shift"]
                spans = graph.reshape(values, architecture.norm_span(layer))
                values = graph.reshape(
                    graph.apply("LayerNormalization", spans, *affine, epsilon=NORM_EPSILON), layer.width
                )
            if layer.hidden:
                values = graph.apply("Relu", values)
        outputs.append(values)
    return graph.apply("Mean", *outputs) if len(outputs) > 1 else outputs[0]


def imported_network(graph: Graph, network: Mlp, values: Value) -> Value:
    """Its first member."""
    for index, (weight, bias) in enumerate(network.layers()):
        values = _activated(graph, network.activation, values) if index else values
        values = graph.apply("Gemm", values, weight[0].numpy(), bias[0].numpy())
    return values


def _convolution(graph: Graph, layer: Layer, values: Value, weight: np.ndarray, bias: np.ndarray) -> Value:
    """Our pictures and filters have their channels last, and ONNX's have them first."""
    assert layer.convolution
    filters, size, stride = layer.convolution
    images = graph.apply("Transpose", graph.reshape(values, *layer.image), perm=[0, 3, 1, 2])
    kernel = weight.reshape(size, size, -1, filters).transpose(3, 2, 0, 1)
    maps = graph.apply("Conv", images, kernel, bias, kernel_shape=[size, size], strides=[stride, stride])
    return graph.reshape(graph.apply("Transpose", maps, perm=[0, 2, 3, 1]), layer.width)


def _activated(graph: Graph, activation: Activation, values: Value) -> Value:
    """The opset has no GELU, SiLU or Mish. Each is its input times a gate."""
    if activation in _OPERATORS:
        return graph.apply(_OPERATORS[activation], values)
    if activation == "silu":
        gate = graph.apply("Sigmoid", values)
    elif activation == "mish":
        gate = graph.apply("Tanh", graph.apply("Softplus", values))
    else:
        error_function = graph.apply("Erf", graph.apply("Div", values, np.float32(2**0.5)))
        gate = graph.apply("Mul", graph.apply("Add", error_function, np.float32(1)), np.float32(0.5))
    return graph.apply("Mul", values, gate)
