"""Reading Stable-Baselines3 models, and running them."""
