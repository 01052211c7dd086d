"""Environments: their short names, and how `--env` becomes an instance."""
