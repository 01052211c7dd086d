"""From a torch module to an ONNX file with named, typed inputs and outputs.

This uses torch's tracing exporter, which follows only the calling thread. The one built on torch.export patches
`nn.Module` and turns backends off for the whole process, under agents that are learning, and takes a second or more.
"""

import io
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from agentd.networks.modes import own_modes
from agentd_client.errors import InvalidInput

# The oldest with LayerNormalization, since game engines and embedded runtimes trail the standard.
_OPSET = 17
# Where a trace would keep one example's value, or its number of rows, for all inputs.
_FROZEN_VALUE = "Converting a tensor|Using len|Iterating over a tensor"
_exporting = threading.Lock()


class Port(NamedTuple):
    """An input or output of [batch, *shape]."""

    name: str
    dtype: np.dtype
    shape: tuple[int, ...]


def export(
    module: nn.Module, examples: list[Tensor], inputs: list[Port], outputs: list[Port], metadata: Mapping[str, str]
) -> bytes:
    model, _ = _model(module, examples, inputs, outputs, with_state=True)
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


class Skeleton:
    """A model that lacks its module's state. Filling that in is far quicker than tracing again."""

    def __init__(self, module: nn.Module, examples: list[Tensor], inputs: list[Port], outputs: list[Port]) -> None:
        model, self._lacking = _model(module, examples, inputs, outputs, with_state=False)
        self._content = model.SerializeToString()

    def filled(self, state: Mapping[str, np.ndarray]) -> bytes:
        rest = onnx.ModelProto()
        rest.graph.initializer.extend(numpy_helper.from_array(state[name], name) for name in self._lacking)
        # Protobuf reads two messages in a row as one.
        return self._content + rest.SerializeToString()


def _model(
    module: nn.Module, examples: list[Tensor], inputs: list[Port], outputs: list[Port], with_state: bool
) -> tuple[onnx.ModelProto, list[str]]:
    """The model, and the names of the state that it lacks.

    Inputs are cast to their examples' dtypes, and results to their ports': torch cannot trace every dtype.
    """
    inner = [[f"{side}_{index}" for index in range(len(ports))] for side, ports in (("in", inputs), ("out", outputs))]
    model = onnx.load_from_string(_traced(module, examples, inner[0], inner[1], with_state))
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    lacking = [value.name for value in graph.input[len(inputs) :] if value.name in used]
    casts = [
        helper.make_node("Cast", [port.name], [traced.name], to=traced.type.tensor_type.elem_type)
        for port, traced in zip(inputs, graph.input[: len(inputs)], strict=True)
    ]
    for index, cast in enumerate(casts):
        graph.node.insert(index, cast)
    for port, name in zip(outputs, inner[1], strict=True):
        graph.node.append(helper.make_node("Cast", [name], [port.name], to=helper.np_dtype_to_tensor_dtype(port.dtype)))
    for declared, ports in ((graph.input, inputs), (graph.output, outputs)):
        del declared[:]
        declared.extend(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), ["batch", *shape])
            for name, dtype, shape in ports
        )
    model.producer_name, model.producer_version = "agentd", ""
    return model, lacking


def _traced(
    module: nn.Module, examples: list[Tensor], inputs: list[str], outputs: list[str], with_state: bool
) -> bytes:
    # The exporter turns its log on just before it calls the module, and would print the graph of one that fails.
    module.register_forward_pre_hook(lambda *_: torch._C._jit_set_onnx_log_enabled(False))
    file = io.BytesIO()
    with (
        _exporting,
        warnings.catch_warnings(action="ignore", record=True) as frozen,
        own_modes(torch.device("cpu"), gradients=True),
        torch.enable_grad(),  # without it, attention layers run fused kernels that ONNX lacks
    ):
        warnings.filterwarnings("always", _FROZEN_VALUE, torch.jit.TracerWarning, module=r"(?!torch\.)")
        try:
            torch.onnx.export(
                module.eval(),
                tuple(examples),
                file,  # type: ignore[arg-type]
                dynamo=False,
                export_params=with_state,
                do_constant_folding=with_state,
                keep_initializers_as_inputs=not with_state,
                opset_version=_OPSET,
                input_names=inputs,
                output_names=outputs,
                dynamic_axes={name: {0: "batch"} for name in inputs},
            )
        except Exception as error:
            raise _unexportable(str(error).strip().partition("\n")[0]) from error
    if frozen:
        raise _unexportable(
            f"line {frozen[0].lineno} of {Path(frozen[0].filename).name} turns a tensor or its size into a Python "
            "value; use torch.where in place of `if`, and x.shape[0] in place of len(x)"
        )
    return file.getvalue()


def _unexportable(cause: str) -> InvalidInput:
    return InvalidInput(f"this agent's network cannot be exported to ONNX: {cause:.300}")
