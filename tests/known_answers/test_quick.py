import numpy as np
import pytest

from known_answers.models import FAMILIES, Regulator
from known_answers.runner import solve
from known_answers.tasks import CASES, CORRIDOR, MASKED, RARE_REWARD


@pytest.mark.parametrize("transport", ["embedded"])
@pytest.mark.parametrize(("task", "family"), CASES)
def test_the_defaults_find_the_known_answer(host, task, family):
    verdict = solve(host, task, family)
    assert verdict.is_right, str(verdict)


@pytest.mark.parametrize("transport", ["remote"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_they_find_it_from_an_upload_to_the_daemon(host, family):
    verdict = solve(host, "corridor-uploaded", family)
    assert verdict.is_right, str(verdict)


def test_value_iteration_agrees_with_closed_forms():
    quitting, going = CORRIDOR.optimal_values(0.99).T
    assert quitting == pytest.approx([0.3, -1, -1, -1])
    assert going == pytest.approx([0.99**3, 0.99**2, 0.99, 1])
    assert MASKED.optimal_values(0.5)[0] == pytest.approx([0.6, 0.1])
    assert RARE_REWARD.optimal_values(0.99)[0] == pytest.approx([0.3, 1])
    assert RARE_REWARD.standard_errors(0.99, np.array([[900, 900]]))[0] == pytest.approx([0, 3 / 30])


def test_the_regulators_answer_satisfies_bellmans_equation():
    regulator, pushes, x, push = Regulator(), np.linspace(-1, 1, 2001), 0.8, -0.1
    ahead = np.max(-regulator.weight(1, 0.99) * ((x + push) / 2 + pushes) ** 2 - pushes**2)
    assert -regulator.weight(0, 0.99) * (x + push) ** 2 == pytest.approx(-((x + push) ** 2) + 0.99 * ahead, abs=1e-5)
