"""agentd hosts reinforcement-learning agents. `embedded` runs them in this process, with no daemon."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from agentd.common.plugins import register_encoder, register_network, register_rule

if TYPE_CHECKING:
    from agentd_client import Host

__all__ = ["embedded", "register_encoder", "register_network", "register_rule"]


def embedded(
    store: str | os.PathLike[str] | None = None,
    *,
    device: str = "auto",
    read_only: bool = False,
    save_every: float = 300.0,
) -> Host:
    """The same interface as `agentd_client.connect`, on a store that daemons may share.

    `store` defaults to AGENTD_STORE, then to the platform's data folder. `device` is auto, cpu, cuda or
    cuda:N. Learners save every `save_every` seconds, soon after their last stream closes, and on `close`.
    """
    # Imported here so that `agentd --help` does not wait for torch.
    from agentd.hosting.registry import Registry
    from agentd_client import Host

    return Host(Registry(store, device=device, read_only=read_only, save_every=save_every))
