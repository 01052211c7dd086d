"""A remote environment as the harness's loops use it."""

import gymnasium as gym
from gymnasium.wrappers import TimeLimit

from agentd.common.environments.loading import Source
from agentd_client import InvalidInput
from harness.envs.environment import Environment
from harness.envs.remote.client import RemoteEnv


class RemoteEnvironment(Environment):
    def __init__(self, task: Source) -> None:
        super().__init__(task.build(self._connect(task)), task.max_steps)
        # A wrapper may change the action on its way.
        if task.wrappers:
            self.send_ahead = None

    def _connect(self, task: Source) -> gym.Env:
        """The server's time limit moves to this side, where wrappers can see it."""
        settings = dict(task.arguments)
        mode = settings.pop("render_mode", None)
        env = RemoteEnv(task.name, settings=settings, render_mode=mode, lift_time_limit=True)
        if not env.has_rewards:
            env.close()
            raise InvalidInput(
                f"{task.name} has no observation named reward; wrap a RemoteEnv that adds one, as a file.py:factory"
            )
        about = env.description
        self.send_ahead = env.send_ahead
        self.served = about.name if about else None
        self.identity = about.model_dump_json() if about else repr((env.observation_space, env.action_space))
        return TimeLimit(env, about.time_limit) if about and about.time_limit else env
