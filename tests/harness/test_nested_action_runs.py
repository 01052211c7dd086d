"""The harness's commands on an environment whose action is a mixed Dict. It raises at any illegal action."""

import json

import pytest

import simulators
from environment_servers import EnvironmentServer
from support import invoke

GEARBOX, GEARBOXES = f"{simulators.__file__}:Gearbox", f"{simulators.__file__}:gearboxes"
SETTINGS = {"hidden": [8], "batch_size": 8, "learning_starts": 30, "replay_size": 500}
TRAINING = ["--steps", 60, *(f"--set={key}={value}" for key, value in SETTINGS.items())]


def found(*arguments):
    return json.loads(invoke(*arguments, "--json"))


def train_and_score(*env):
    found("train", "--agent", "box", *env, *TRAINING)
    return found("eval", "--agent", "box", *env, "--episodes", 4)["returns"]


def test_it_is_trained_scored_and_judged():
    env = "--env", GEARBOX
    assert train_and_score(*env) == [5] * 4
    assert found("bias", "--agent", "box", *env, "--episodes", 10)["verdict"] == "underestimates"


@pytest.mark.parametrize(("mode", "dials"), [("NextStep", 1), ("SameStep", 8)])
def test_a_vector_of_them_is_trained_and_scored(mode, dials):
    returns = train_and_score("--env", GEARBOXES, "--env-arg", f"mode={mode}", "--env-arg", f"dials={dials}")
    assert len(returns) == 4 and set(returns) <= {2, 3, 5}


def test_a_served_one_passes_on_its_masks(tmp_path):
    with EnvironmentServer(tmp_path, "--env", GEARBOX) as server:
        assert train_and_score("--env", server.url) == [5] * 4


def test_streamed_episodes_are_watched_and_judged(daemon, name):
    env = simulators.Gearbox()
    with daemon.connect() as host:
        agent = host.create(name, None, env.observation_space, env.action_space, settings=SETTINGS)
        with agent.stream() as stream:
            for seed in range(6):
                observation, info = env.reset(seed=seed)
                action = stream.start(observation, mask=info["action_mask"])
                while action is not None:
                    *outcome, info = env.step(action)
                    action = stream.step(*outcome, mask=info["action_mask"])
    bias = found("bias", "--agent", name, "--server", daemon.address)
    assert bias["verdict"] == "underestimates"
    assert found("watch", name, "--server", daemon.address)["greedy"]["bias"]["mean"] == bias["mean"]
