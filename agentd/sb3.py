"""Stable-Baselines3 models as agentd's own files. It needs no Stable-Baselines3, and runs nothing from a model."""

from agentd.interop.sb3.conversion import convert

__all__ = ["convert"]
