"""`harness.train` and `harness.evaluate`. tests/endurance/notebook.py runs them in a real kernel."""

import json
import signal
import subprocess
import sys

import gymnasium as gym
import pytest

import harness
from agentd_client import InvalidInput
from support import invoke

ID = "FrozenLake-v1"


@pytest.fixture
def place(transport, request, tmp_path):
    return {"server": request.getfixturevalue("daemon").address} if transport == "remote" else {"store": tmp_path}


def test_a_second_call_resumes_and_the_command_agrees(place, name):
    first = harness.train(ID, steps=300, agent=name, **place)
    assert harness.train(ID, steps=300, agent=name, **place).stats().steps == 300
    agent = harness.train(ID, steps=500, agent=name, **place)
    assert first.stats().steps == agent.stats().steps == 500
    found = harness.evaluate(agent, ID, episodes=5)
    ((flag, value),) = place.items()
    typed = json.loads(
        invoke("eval", "--env", ID, "--agent", agent.reference, "--episodes", 5, f"--{flag}", value, "--json")
    )
    assert typed == json.loads(json.dumps(found.describe())) and "against" not in typed


def test_a_name_a_function_and_an_instance_give_one_run():
    instance, handler = gym.make(ID), signal.getsignal(signal.SIGINT)
    envs = {"name": ID, "function": lambda: gym.make(ID), "instance": instance}
    found = [harness.evaluate(harness.train(env, 400, name), env, 5) for name, env in envs.items()]
    assert found[0].lengths == found[1].lengths == found[2].lengths
    assert found[0].bias.exact == found[1].bias.exact == found[2].bias.exact
    assert signal.getsignal(signal.SIGINT) is handler and instance._max_episode_steps == 100


def test_an_interruption_saves_and_is_raised():
    presses = [signal.SIGINT]

    class Interrupting(gym.Wrapper):
        def step(self, action):
            if presses:
                signal.raise_signal(presses.pop())
            return super().step(action)

    with pytest.raises(KeyboardInterrupt, match="saved at step 1;"):
        harness.train(Interrupting(gym.make(ID)), 50, "halted")
    assert harness.train(ID, agent="halted").stats().steps == 50


def test_the_result_shows_itself_and_keeps_users_text_as_text():
    def rival(observation):
        return 0

    rival.__name__ = "<script>\x1b[2J"
    found = harness.evaluate(harness.train(ID, 50), ID, 3, against=rival)
    text, html = repr(found), found._repr_html_()
    assert text.startswith("Verdict:") and "Calibration" in html and "&lt;script&gt;" in html
    assert "<script" not in html and "\x1b" not in text + html


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: harness.train(ID, steps=0), "steps"),
        (lambda: harness.train(7), "env must be"),
        (lambda: harness.train(gym.make(ID), env_args={"is_slippery": False}), "already made"),
        (lambda: harness.evaluate(gym.make(ID), "pole"), "the environment is second"),
        (lambda: harness.evaluate("pole", ID, episodes=2.5), "episodes"),
        (lambda: harness.evaluate("pole", ID, "auto", against="random"), "chosen beforehand"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(InvalidInput, match=words):
        call()


def test_importing_harness_loads_nothing_heavy():
    check = "import harness, sys; assert not {'numpy', 'gymnasium', 'torch', 'rich'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
