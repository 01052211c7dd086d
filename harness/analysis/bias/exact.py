"""The exact errors of an agent's values, on a task whose model is known."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from agentd_client import Event, LaneStream
from harness.envs.environment import STEP_CAP
from harness.envs.models import KnownModel

LANES = 256
"""A stream with this many reads a table of values in a few round trips."""


@dataclass(frozen=True)
class Errors:
    """Means over some pairs (s, a). The policy's value is what it truly collects after a; the optimal one is Q*."""

    estimate: float
    policy_value: float
    optimal_value: float
    policy_error: float
    optimal_error: float
    policy_rms_error: float
    optimal_rms_error: float


@dataclass(frozen=True)
class Exact:
    at_start: Errors
    along_episodes: Errors
    all_pairs: Errors


def errors(model: KnownModel, estimates: np.ndarray, policy: np.ndarray, gamma: float, limit: int) -> Exact:
    """`estimates` are [states, actions], and `policy` is each state's action. Needs gamma < 1."""
    actual, optimal = _values(model, policy, gamma), _optimal_values(model, gamma)
    chosen = np.eye(model.legal.shape[1])[policy]

    def weighted_by(weights: np.ndarray) -> Errors:
        columns = estimates, actual, optimal, estimates - actual, estimates - optimal
        means = [float(np.average(column, weights=weights)) for column in columns]
        sizes = [float(np.sqrt(np.average(np.square(column), weights=weights))) for column in columns[3:]]
        return Errors(*means, *sizes)

    return Exact(
        at_start=weighted_by(model.start[:, None] * chosen),
        along_episodes=weighted_by(_visits(model, policy, min(limit, STEP_CAP))[:, None] * chosen),
        all_pairs=weighted_by(model.reachable()[:, None] & model.legal),
    )


def read_agent(stream: LaneStream, model: KnownModel) -> tuple[np.ndarray, np.ndarray]:
    """The estimates and the policy of a held stream's weights, which `Agent.values` might no longer mean."""

    def ask(states: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        replies = []
        for first in range(0, len(states), LANES):
            batch = states[first : first + LANES]
            rows, allowed = len(batch), masks[first : first + LANES]
            replies.append(stream.exchange(range(rows), [Event.START] * rows, batch, np.zeros(rows), masks=allowed))
        actions, values = zip(*replies, strict=True)
        return np.concatenate(actions), np.concatenate(values)

    count, actions = model.legal.shape
    # With only one legal action, the value that comes back is that action's.
    _, values = ask(np.arange(count).repeat(actions), np.tile(np.eye(actions, dtype=bool), (count, 1)))
    return values.reshape(count, actions).astype(float), ask(np.arange(count), model.legal)[0]


def _moves(model: KnownModel, policy: np.ndarray) -> sparse.csr_array:
    states, actions = model.legal.shape
    return model.transitions[np.arange(states) * actions + policy]


def _values(model: KnownModel, policy: np.ndarray, gamma: float) -> np.ndarray:
    """Q of a policy, by solving `V = r + gamma P V`."""
    states = np.arange(len(policy))
    system = sparse.eye_array(len(states), format="csr") - gamma * _moves(model, policy)
    later = model.transitions @ spsolve(system, model.rewards[states, policy])
    return model.rewards + gamma * later.reshape(model.rewards.shape)


def _optimal_values(model: KnownModel, gamma: float) -> np.ndarray:
    """By policy iteration."""
    policy = model.legal.argmax(1)
    while True:
        values = _values(model, policy, gamma)
        legal = np.where(model.legal, values, -np.inf)
        # Without the margin, rounding could swap two equal actions for ever.
        better = legal.max(1) > legal[np.arange(len(policy)), policy] + 1e-9 * np.abs(values).max()
        if not better.any():
            return values
        policy = np.where(better, legal.argmax(1), policy)


def _visits(model: KnownModel, policy: np.ndarray, steps: int) -> np.ndarray:
    """How often an episode is expected to be in each state, within that many steps."""
    arrivals, chances, visits = _moves(model, policy).T, model.start, np.zeros(len(policy))
    for _ in range(steps):
        visits += chances
        chances = arrivals @ chances
    return visits
