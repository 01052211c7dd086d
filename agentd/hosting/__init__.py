"""Agents in this process: the store, their streams, and their learners."""
