"""Environments x algorithms x seeds: what to run, running it, and what the results support."""
