"""The default settings: `paper` as published, and `tuned`. Each depends only on the kind of task."""

NAMES = ("tuned", "paper")
