"""Choices that clients and hosts must make alike."""

from gymnasium import Space, spaces

from agentd_client.layout import ActionLayout


def default_algorithm(observation_space: Space, action_space: Space) -> str:
    """The adaptive algorithm that suits the spaces."""
    if ActionLayout(action_space).controls:
        return "adaaddpg"
    is_table = isinstance(observation_space, spaces.Discrete) and isinstance(action_space, spaces.Discrete)
    return "adaaq" if is_table else "adaadqn"
