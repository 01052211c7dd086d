"""Local streams: they act in this process, with a model that the host provides."""
