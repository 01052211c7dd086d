"""Choices that clients and hosts must make alike."""

from gymnasium import Space, spaces


def default_algorithm(observation_space: Space, action_space: Space) -> str:
    """The adaptive algorithm that suits the spaces."""
    return "adaaddpg" if isinstance(action_space, spaces.Box) else "adaadqn"
