"""Environments as the harness plays them. Importing this registers the project's own tasks."""

import agentd.common.environments.registered  # noqa: F401
