"""Where data goes when no folder is named. Apart from the store, so that asking does not import torch."""

import os
from pathlib import Path

import platformdirs

ZOO = Path(__file__).parent.parent / "zoo"


def default_root() -> Path:
    return Path(os.getenv("AGENTD_STORE") or platformdirs.user_data_path("agentd"))
