"""An embedded agent shares torch's switches with its caller. These keep them from changing what it computes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def own_modes(device: torch.device, gradients: bool) -> Iterator[None]:
    """Float32, and repeatable convolutions. `cudnn.flags` fails once anyone has set `conv.fp32_precision`."""
    backends: Any = torch.backends
    on_gpu = device.type == "cuda"
    operations = (
        (backends.cudnn.conv, backends.cuda.matmul) if on_gpu else (backends.mkldnn.conv, backends.mkldnn.matmul)
    )
    changes: list[tuple[Any, str, Any]] = [
        (operation, "fp32_precision", "ieee") for operation in operations if operation.fp32_precision != "none"
    ]
    if on_gpu:
        changes += [
            (backends.cudnn, "enabled", True),
            (backends.cudnn, "deterministic", True),
            (backends.cudnn, "benchmark", False),
        ]
    with ExitStack() as undo:
        for owner, name, value in changes:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)
        if torch.is_autocast_enabled(device.type):
            undo.enter_context(torch.autocast(device.type, enabled=False))
        undo.enter_context(torch.inference_mode(False) if gradients else torch.no_grad())
        yield
