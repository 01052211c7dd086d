"""What is learned at some positions of a grid carries to the others."""

import itertools

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from support import DEVICES, PUSH, SMALL, TWO

SIDE = 12
BOARD = spaces.Box(0, 1, (SIDE, SIDE, 2), bool)


def board(row, column, piece):
    cells = np.zeros(BOARD.shape, bool)
    cells[row, column, piece] = True
    return cells


def teach(agent, steps, first=0, wrap=lambda cells: cells):
    """One piece pays 1 and the other -1. They stand only on the left."""
    with agent.stream(learn=True) as stream:
        for step in range(first, first + steps):
            row, column, piece = np.random.default_rng(step).integers((2, 2, 0), (SIDE - 2, 5, 2))
            observation = wrap(board(row, column, piece))
            stream.start(observation)
            stream.step(observation, 1 - 2 * piece, True)


@pytest.mark.parametrize(("given", "least", "most"), [({}, 0.5, 1.2), ({"shared_rate": 0}, -0.2, 0.2)], ids=str)
def test_pieces_are_valued_where_they_never_stood(tmp_path, given, least, most):
    settings = {"learning_starts": 64, "updates_per_step": 0.5, "batch_size": 32, "schedule_steps": 1000} | given
    right = list(itertools.product(range(2, SIDE - 2), range(7, SIDE - 2)))
    with agentd.embedded(tmp_path, device="cpu") as host:
        agent = host.create("a", "adaadqn", BOARD, spaces.Discrete(1), settings=settings)
        teach(agent, 1000)
        good, bad = (agent.values([board(*cell, piece) for cell in right], [0] * len(right)) for piece in (0, 1))
    assert least < (good - bad).mean() / 2 < most


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "wrap"),
    [
        ("adaadqn", BOARD, TWO, lambda cells: cells),
        ("steered-dqn", spaces.Tuple([BOARD, TWO]), TWO, lambda cells: (cells, 1)),
        ("adaaddpg", BOARD, PUSH, lambda cells: cells),
    ],
    ids=["alone", "in a tuple", "with controls"],
)
def test_it_resumes_exactly(tmp_path, device, algorithm, observations, actions, wrap):
    with agentd.embedded(tmp_path, device=device) as host:
        whole, parts, unshared = (
            host.create(name, algorithm, observations, actions, settings=SMALL | {"shared_rate": rate})
            for name, rate in (("whole", 5), ("parts", 5), ("unshared", 0))
        )
        teach(whole, 40, 0, wrap), teach(unshared, 40, 0, wrap), teach(parts, 30, 0, wrap), parts.save()
        with agentd.embedded(tmp_path, device=device) as restarted:
            teach(restarted.agent("parts"), 10, 30, wrap)
        probe = [wrap(board(3, 3, 0))], [actions.sample()]
        assert parts.values(*probe) == whole.values(*probe) != unshared.values(*probe)
