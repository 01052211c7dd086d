"""What the `agentd` and `harness` commands both need. Nothing here imports torch."""
