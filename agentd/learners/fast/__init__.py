"""The built-in updates without autograd, for the networks that `networks.fast` knows. Tests hold them to `learn`."""
