"""Policies as ONNX models. Importing this brings in onnx, so hosts do it only when asked for one."""

from agentd.interop.onnx.policies import LocalModels, to_onnx

__all__ = ["LocalModels", "to_onnx"]
