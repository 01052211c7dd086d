"""Choices that clients and hosts must make alike."""

from gymnasium import Space, spaces


def default_algorithm(observation_space: Space, action_space: Space) -> str:
    """The adaptive algorithm that suits the spaces."""
    if isinstance(action_space, spaces.Box):
        return "adaaddpg"
    is_table = isinstance(observation_space, spaces.Discrete) and isinstance(action_space, spaces.Discrete)
    return "adaaq" if is_table else "adaadqn"
