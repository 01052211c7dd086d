"""A remote environment as the harness's loops use it."""

from gymnasium.wrappers import TimeLimit

from agentd_client import InvalidInput
from harness.envs.remote.client import RemoteEnv
from harness.envs.task import Environment, Task


class RemoteEnvironment(Environment):
    def __init__(self, task: Task) -> None:
        settings = dict(task.arguments)
        mode = settings.pop("render_mode", None)
        env = RemoteEnv(task.name, settings=settings, render_mode=mode, lift_time_limit=True)
        if not env.has_rewards:
            env.close()
            raise InvalidInput(
                f"{task.name} has no observation named reward; wrap a RemoteEnv that adds one, as a file.py:factory"
            )
        about = env.description
        super().__init__(TimeLimit(env, about.time_limit) if about and about.time_limit else env, task.max_steps)
        self.send_ahead = env.send_ahead
        # Another server may accept a seed and ignore it.
        self.is_repeatable = about is not None
        self.served = about.name if about else None
        self.identity = about.model_dump_json() if about else repr((env.observation_space, env.action_space))
