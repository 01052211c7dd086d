"""A simulator that never waits for the daemon to act, and still trains its learner.

Each round fetches the newest policy as ONNX, plays with it in this process, and uploads the episodes.

    agentd serve &
    python examples/act_locally.py
"""

import argparse
import sys
import time

import numpy as np
import onnxruntime
from gymnasium import spaces

import agentd_client
from agentd_client import Episode

ROUNDS, EPISODES_PER_ROUND, TRIALS = 100, 10, 50
EXPLORATION = 0.2
SETTINGS = {"gamma": 0.95, "hidden": [64, 64], "learning_starts": 500, "updates_per_step": 0.5}


class Shuttle:
    """Starts up to 10 m from a dock, and has 60 steps to come to rest at it."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)  # position and speed
    action_space = spaces.Discrete(3, start=-1)  # thrust
    time_limit = 60

    def __init__(self, generator: np.random.Generator) -> None:
        self.position, self.speed = generator.uniform(-10, 10), 0.0

    def observe(self) -> np.ndarray:
        return np.array([self.position, self.speed], np.float32)

    def step(self, thrust: int) -> tuple[float, bool]:
        """The reward, and whether it has docked."""
        self.speed = 0.9 * self.speed + 0.2 * thrust
        self.position += self.speed
        docked = abs(self.position) < 0.5 and abs(self.speed) < 0.2
        return (1.0 if docked else -abs(self.position) / 100), docked


class LocalPolicy:
    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        # One small row is quickest on one thread.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options)
        self.calls, self.seconds = 0, 0.0

    def act(self, observation: np.ndarray) -> int:
        started = time.perf_counter()
        (actions,) = self._session.run(["action"], {"observation": observation[None]})
        self.calls, self.seconds = self.calls + 1, self.seconds + time.perf_counter() - started
        return int(actions[0])


def play(policy: LocalPolicy, exploration: float, generator: np.random.Generator) -> Episode:
    """The exported policy is greedy, so exploring is the simulator's job."""
    shuttle, docked = Shuttle(generator), False
    observations, actions, rewards = [shuttle.observe()], list[int](), []
    while not docked and len(actions) < shuttle.time_limit:
        explores = generator.random() < exploration
        actions.append(int(generator.integers(-1, 2)) if explores else policy.act(observations[-1]))
        reward, docked = shuttle.step(actions[-1])
        rewards.append(reward)
        observations.append(shuttle.observe())
    return Episode(observations, actions, rewards, terminated=docked)


def train(host: agentd_client.Host, name: str, seed: int) -> bool:
    generator = np.random.default_rng(seed)
    agent = host.create(name, "adaadqn", Shuttle.observation_space, Shuttle.action_space, seed=seed, settings=SETTINGS)
    for _ in range(ROUNDS):
        policy = LocalPolicy(host.export_onnx(f"{name}@latest"))
        dockings = sum(play(policy, 0, generator).terminated for _ in range(TRIALS))
        microseconds = 1e6 * policy.seconds / policy.calls
        print(f"{agent.stats().steps:6,} steps: docked {dockings} of {TRIALS}, at {microseconds:.0f} us an action")
        if dockings == TRIALS:
            print(f"solved, and saved as {name}@{agent.save()}")
            return True
        agent.upload([play(policy, EXPLORATION, generator) for _ in range(EPISODES_PER_ROUND)])
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--server", help="the daemon's address; default: AGENTD_SERVER, or 127.0.0.1:50051")
    parser.add_argument("--name", default="shuttle", help="the new agent's name")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        with agentd_client.connect(arguments.server) as host:
            solved = train(host, arguments.name, arguments.seed)
    except agentd_client.AgentError as error:
        sys.exit(f"error: {error}")
    if not solved:
        sys.exit(f"not solved in {ROUNDS} rounds")


if __name__ == "__main__":
    main()
