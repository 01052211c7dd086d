"""Each rule's target, worked out by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from agentd import targets
from agentd.algorithms.rules import NextValues
from agentd.algorithms.table import ALGORITHMS
from agentd.replay.sampling import DeviceDraws

# One transition, with reward 1 and discount 0.5. The online network prefers the action worth 2.
Q_TARGET, Q_ONLINE = [[[2.0, 8.0, 4.0]]], [[[9.0, 1.0, 3.0]]]
CRITICS = [[[2.0]], [[14.0]]]


def target(algorithm, **options):
    """On a CPU the rules get NumPy arrays, and elsewhere tensors."""
    found = target_in(np, algorithm, **options)
    chance = 0.03 if "rows" in options else 1e-3  # each library has its own draws
    assert target_in(torch, algorithm, **options) == pytest.approx(found, abs=chance)
    return found


def target_in(library, algorithm, *, estimate=0.0, updates=0, discount=0.5, rows=1, **settings):
    row = ALGORITHMS[algorithm]
    given = Q_TARGET if row.family.name == "dqn" else CRITICS[: row.members]
    next_values = NextValues(
        library.tile(library.asarray(given), (1, rows, 1)),
        lambda: library.tile(library.asarray(Q_ONLINE), (1, rows, 1)),
        SimpleNamespace(**{"tau": 1.0, "reward_scale": 1.0} | settings),
        member=0,
        subset=2,
        draws=np.random.default_rng(0) if library is np else DeviceDraws(torch.device("cpu")),
        join=lambda values: values,
    )
    columns = (library.full((rows,), value) for value in (1.0, discount, estimate))
    return row.rule.targets(next_values, *columns, targets.optimistic_turn(updates, 2, 3))[0].mean().item()


@pytest.mark.parametrize(("algorithm", "expected"), [("dqn", 5), ("ddqn", 2), ("ddpg", 2), ("td3", 2)])
def test_single_rules(algorithm, expected):
    assert target(algorithm) == expected
    assert target(algorithm, discount=0.0) == 1


@pytest.mark.parametrize("algorithm", ["adqn", "addpg"])
def test_fixed_alternation_counts_updates(algorithm):
    assert [target(algorithm, updates=t) for t in range(7)] == [5, 5, 2, 2, 2, 5, 5]


@pytest.mark.parametrize("algorithm", ["adaadqn", "adaaddpg"])
def test_adaptive_alternation_draws_each_transition_by_equation_6(algorithm):
    # With Q = 4, the TD errors are 1 and -2, and sigmoid(2 - 1) = 0.7311.
    assert target(algorithm, estimate=4.0, rows=20_000) == pytest.approx(2 + 3 * 0.7311, abs=0.03)
    assert target(algorithm, estimate=4.0, rows=20_000, tau=0.0) == pytest.approx(3.5, abs=0.03)
    # Scaled by 0.01, the same errors are 100 and -200 in the environment's units.
    assert target(algorithm, estimate=4.0, rows=100, reward_scale=0.01) == 5
    assert target(algorithm, estimate=3.0, rows=100, reward_scale=0.01) == 2


def test_equation_6_does_not_overflow():
    optimistic, pessimistic = torch.tensor([1e4, 1e4, 0, -1e4]), torch.tensor([1e4 + 1, 0, -1e4, 1e4])
    chances = targets.optimistic_probability(optimistic, pessimistic, 1.0)
    assert chances.tolist() == pytest.approx([0.731059, 0, 1, 0.5], abs=1e-6)
