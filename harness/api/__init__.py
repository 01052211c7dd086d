"""`harness.train` and `harness.evaluate`. The commands are layers on these."""
