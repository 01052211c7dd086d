"""Message classes generated from proto/agentd/v1 by scripts/generate-stubs."""
