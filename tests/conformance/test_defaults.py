"""What the recipes decide by themselves. The values that they then learn are in tests/known_answers."""

import numpy as np
import pytest
from gymnasium import spaces

from support import FAMILIES, LINE, SMALL, TWO, feed, fingerprint, saved_arrays


@pytest.mark.parametrize(
    ("shape", "channels", "picture"),
    [
        ((5, 4, 26), "last", "5x4 grid with 26 channels"),
        ((6, 7, 20), "last", "6x7 grid with 20 channels"),
        ((20, 10, 7), "last", "20x10 grid with 7 channels"),
        ((8, 8, 1), "last", "8x8 grid with 1 channel"),
        ((2, 6, 7), "first", "6x7 grid with 2 channels"),
        ((20, 6, 7), "first", "6x7 grid with 20 channels"),
        ((3, 60, 80), "first", "60x80 image with 3 channels"),
    ],
)
def test_a_grid_is_read_by_its_shape(create, shape, channels, picture):
    agent = create(observations=spaces.Box(0, 1, shape, np.uint8))
    assert agent.spec.settings["channels"] == channels
    assert picture in agent.info().description["observation"]


def test_a_setting_overrides_the_reading(create, store):
    agent = create(observations=spaces.Box(0, 1, (5, 4, 26), np.uint8), channels="first")
    assert saved_arrays(store, agent, "policy")["q.0.weight"].shape == (1, 3 * 3 * 5, 16)


def test_the_paper_recipe_has_float32_and_he_normal_weights(create, store):
    agent = create(recipe="paper", hidden=[200, 200])
    arrays = saved_arrays(store, agent, "policy")
    assert (agent.spec.settings["precision"], agent.spec.settings["reward_scale"]) == ("float32", 1)
    assert arrays["q.1.weight"].std() == pytest.approx((2 / 200) ** 0.5, rel=0.02)
    assert not arrays["q.1.bias"].any()


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_units_that_are_powers_of_two_give_the_very_same_run(create, algorithm, actions):
    def run(reward_unit, observation_unit):
        agent, random, chosen = create(algorithm, LINE, actions), np.random.default_rng(0), []
        with agent.stream(learn=True) as stream:
            stream.start([0])
            for step in range(300):
                reward = random.normal() * (1 + step) * reward_unit
                chosen.append(stream.step([random.normal() * observation_unit], reward))
        probes = np.array([[-1], [1]]) * observation_unit
        return np.ravel(chosen), agent.values(probes, agent.act(probes)) / reward_unit

    plain = run(1, 1)
    for units in [(2.0**-20, 2.0**20), (2.0**20, 2.0**-30)]:
        for found, expected in zip(run(*units), plain, strict=True):
            assert found == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_values_stay_put_when_a_larger_reward_changes_the_scale(create, store, algorithm, actions):
    rates = {"learning_rate": 1e-9} | ({} if actions is TWO else {"actor_learning_rate": 1e-9})
    agent = create(algorithm, LINE, actions, **rates)
    feed(agent, 3)
    before, scale = fingerprint(agent), saved_arrays(store, agent, "policy")["reward_scale"]
    with agent.stream(learn=True) as stream:
        stream.start([0]), stream.step([0], 1000), stream.step([0], 1000, True)
    assert saved_arrays(store, agent, "policy")["reward_scale"] < scale / 50
    assert fingerprint(agent) == pytest.approx(before, rel=1e-3)


@pytest.mark.slow_remotely
def test_an_imported_agent_does_not_forget_what_its_new_steps_lack(host, create, name):
    """It has learned two observations, and then meets only one of them."""

    def teach(agent, signs):
        with agent.stream(learn=True) as stream:
            for sign in signs:
                stream.step([0], sign * (2.0 * stream.start([sign]) - 1) + (3 if len(set(signs)) == 1 else 0), True)

    original = create("adaadqn", LINE, TWO, **SMALL | {"learning_rate": 0.01, "final_rate_fraction": 1})
    teach(original, [-1, 1] * 500)
    imported = host.import_(name, host.export(original.name))
    teach(imported, [1] * 60)
    assert imported.values([[-1]], [0]) == pytest.approx([1], abs=0.1)
