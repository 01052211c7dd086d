"""Stored transitions, and the batches of multi-step returns that are drawn from them."""
