"""Environments over dm_env_rpc: `RemoteEnv` plays anyone's, and `server` serves a Gymnasium one."""

from harness.envs.remote.client import RemoteEnv

__all__ = ["RemoteEnv"]
