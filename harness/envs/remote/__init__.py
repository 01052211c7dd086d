"""Environments over dm_env_rpc: `RemoteEnv` plays anyone's."""

from harness.envs.remote.client import RemoteEnv

__all__ = ["RemoteEnv"]
