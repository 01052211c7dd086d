"""Drives Gymnasium environments against agents, and reports scores and Q-value bias."""
