"""Each kind of Dict or Tuple action learns three steps in a row, whose best actions and values are known."""

import numpy as np
import pytest
from gymnasium import spaces

from support import PUSH

PLACES, GEARS = spaces.Discrete(3), spaces.Discrete(3, start=-1)
EVERYWHERE, NO_MASKS = [0, 1, 2], [None] * 3
QUICK = {"hidden": [32, 32], "batch_size": 64, "learning_rate": 0.01, "learning_starts": 100, "n_step": 1}
ACTOR = QUICK | {"actor_learning_rate": 3e-3, "policy_delay": 1, "polyak": 0.1}
# Where the best action of every step pays 1.
BEST_VALUES = [1.75, 1.5, 1]


def teach(host, name, algorithm, space, settings, pay, episodes, masks=NO_MASKS):
    settings = settings | {"gamma": 0.5, "schedule_steps": 3 * episodes}
    agent = host.create(name, algorithm, PLACES, space, settings=settings)
    with agent.stream(learn=True) as stream:
        for _ in range(episodes):
            action = stream.start(0, mask=masks[0])
            for place, following in [(0, 1), (1, 2), (2, 0)]:
                action = stream.step(following, pay(place, action), place == 2, mask=masks[following])
    # Through a file, so that the parts keep their order there too.
    return host.import_(f"{name}-copy", host.export(name))


@pytest.mark.parametrize(("algorithm", "settings"), [("adaaq", {}), ("adaadqn", QUICK | {"target_period": 20})])
@pytest.mark.slow_remotely
def test_discrete_parts_find_the_one_combination_that_pays(host, name, algorithm, settings):
    space = spaces.Dict([("gear", GEARS), ("arm", spaces.Tuple([spaces.Discrete(2)]))])
    best = [{"gear": -1, "arm": (1,)}, {"gear": 1, "arm": (0,)}, {"gear": 0, "arm": (1,)}]
    agent = teach(host, name, algorithm, space, settings, lambda place, action: action == best[place], 400)
    assert agent.act(EVERYWHERE) == best
    assert agent.values(EVERYWHERE, best) == pytest.approx(BEST_VALUES, abs=0.1)
    assert agent.values([2], [best[0]]) == pytest.approx([0], abs=0.1)


def test_box_parts_find_their_peaks_in_their_own_units(host, name):
    space, pushes, loads = spaces.Tuple([PUSH, spaces.Box(10, 14, (1,), np.int32)]), [-0.5, 0, 0.5], [13, 11, 12]

    def pay(place, action):
        return 1 - (action[0][0] - pushes[place]) ** 2 - (action[1][0] - loads[place]) ** 2 / 4

    agent = teach(host, name, "adaaddpg", space, ACTOR, pay, 300)
    actions = agent.act(EVERYWHERE)
    assert [push[0] for push, _ in actions] == pytest.approx(pushes, abs=0.15)
    assert [load[0] for _, load in actions] == loads
    assert agent.values(EVERYWHERE, actions) == pytest.approx(BEST_VALUES, abs=0.15)


@pytest.mark.slow_remotely
def test_mixed_parts_find_the_best_legal_gear_and_the_push_that_suits_it(host, name):
    """Each gear has its own best push. The last place forbids the gear that would pay most, and the next best."""
    best_gears, masks = [-1, 1, -1], [None, None, {"gear": [0, 0, 1]}]

    def pay(place, action):
        return (1 if action["gear"] == best_gears[place] else 0.5) - (action["push"][0] - 0.6 * action["gear"]) ** 2

    agent = teach(host, name, "adaaddpg", spaces.Dict(gear=GEARS, push=PUSH), ACTOR, pay, 250, masks)
    actions = agent.act(EVERYWHERE, masks=masks)
    assert [action["gear"] for action in actions] == [-1, 1, 1]
    assert [action["push"][0] for action in actions] == pytest.approx([-0.6, 0.6, 0.6], abs=0.15)
    assert agent.values(EVERYWHERE, actions) == pytest.approx([1.625, 1.25, 0.5], abs=0.15)
    assert agent.values([1], [{"gear": 0, "push": [0.6]}]) == pytest.approx([0.39], abs=0.15)


@pytest.mark.parametrize("with_box", [False, True])
@pytest.mark.slow_remotely
def test_too_many_combinations_are_learned_by_dimension_under_a_mask(host, name, with_box):
    """Each dial pays an eighth. At the last place the first dial cannot be right."""
    space = spaces.Dict({"dials": spaces.MultiDiscrete([5] * 8)} | ({"push": PUSH} if with_box else {}))
    best = (np.arange(8) + np.arange(3)[:, None]) % 5
    masks = [None, None, {"dials": ([1, 0, 0, 0, 0], *[[1] * 5] * 7)}]

    def pay(place, action):
        return (action["dials"] == best[place]).mean() - ((action["push"][0] - 0.5) ** 2 / 4 if with_box else 0)

    agent = teach(host, name, None, space, ACTOR if with_box else QUICK | {"target_period": 20}, pay, 400, masks)
    actions = agent.act(EVERYWHERE, masks=masks)
    assert [action["dials"].tolist() for action in actions] == [*best[:2].tolist(), [0, *best[2, 1:]]]
    assert agent.values(EVERYWHERE, actions) == pytest.approx([1.71875, 1.4375, 0.875], abs=0.1)
