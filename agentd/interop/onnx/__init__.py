"""Policies as ONNX models. Importing this brings in onnx, so hosts do it only when asked for one."""

from agentd.interop.onnx.policies import to_onnx

__all__ = ["to_onnx"]
