"""The two kinds of task. Each plays as any family sees it, and works out its own Q*."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

FAMILIES = TABLE, DQN, ACTOR_CRITIC = "adaaq", "adaadqn", "adaaddpg"
PUSH = Box(-1, 1, (1,), np.float32)
END = -1

# What is allowed besides sampling error, as a share of a value, or of the task's unit if that is larger.
SLACK = {TABLE: 0.02, DQN: 0.05, ACTOR_CRITIC: 0.08}
STANDARD_ERRORS = 4
# A move that the agent gave up after fewer tries than this need not have a right value.
FEWEST_TRIES = 100


class Estimate(NamedTuple):
    """In the task's plain units."""

    where: str
    value: float
    truth: float
    tolerance: float

    @property
    def error(self):
        return abs(self.value - self.truth)


def ends(reward):
    return [(1, reward, END)]


def leads(state, reward=0):
    return [(1, reward, state)]


@dataclass(frozen=True)
class Maze:
    """Finite states with two moves. Networks see a state one-hot, and an actor's sign picks the move."""

    outcomes: list
    """For each state and move, a list of (chance, reward, next state), or None where the move is illegal."""
    starts: tuple = (0,)
    limit: int = 50
    reward_unit: float = 1
    observation_unit: float = 1
    looks_like: dict = field(default_factory=dict)
    """States that only their masks tell from others."""
    glitch_in: int | None = None
    """A state that nothing leads to. It pays 1e9 once, a third of the way in, so its own values are not judged."""
    held_in: int | None = None
    """Episodes start here instead for the first third."""

    @property
    def legal(self):
        return np.array([[move is not None for move in moves] for moves in self.outcomes])

    def spaces(self, family):
        states = len(self.outcomes)
        seen = Discrete(states) if family == TABLE else Box(-np.inf, np.inf, (states,), np.float32)
        return seen, PUSH if family == ACTOR_CRITIC else Discrete(2)

    def observe(self, state, family):
        state = self.looks_like.get(state, state)
        if family == TABLE:
            return state
        return np.float32(self.observation_unit) * (np.arange(len(self.outcomes)) == state)

    def moves(self):
        return [(state, move, self.outcomes[state][move]) for state, move in np.argwhere(self.legal).tolist()]

    def optimal_values(self, gamma):
        """Value iteration. Illegal moves are worth minus infinity."""
        q, moves = np.where(self.legal, 0.0, -np.inf), self.moves()
        while True:
            before, ahead = q.copy(), np.append(q.max(1), 0)
            for state, move, outcomes in moves:
                q[state, move] = sum(chance * (reward + gamma * ahead[to]) for chance, reward, to in outcomes)
            if np.allclose(q, before, rtol=0, atol=1e-12):
                return q

    def standard_errors(self, gamma, tries):
        """Of the Q* of the model that these tries would estimate: each move's own noise, and what it inherits."""
        q = self.optimal_values(gamma)
        ahead, variances, follows = np.append(q.max(1), 0), np.zeros(q.shape), np.zeros(q.shape * 2)
        for state, move, outcomes in self.moves():
            for chance, reward, to in outcomes:
                variances[state, move] += chance * (reward + gamma * ahead[to] - q[state, move]) ** 2
                if to != END:
                    follows[state, move, to, q[to].argmax()] += gamma * chance
        weights = np.linalg.inv(np.eye(q.size) - follows.reshape(q.size, q.size))
        return np.sqrt(weights**2 @ (variances / np.maximum(tries, 1)).ravel()).reshape(q.shape)

    def world(self, family, steps, random):
        return MazeWorld(self, family, steps, random)


class MazeWorld:
    """One run's play in a maze. It counts the tries of each move, which set the sampling error."""

    def __init__(self, maze, family, steps, random):
        self._maze, self._family, self._third, self._random = maze, family, steps // 3, random
        self._legal, self._tries = maze.legal, np.zeros(maze.legal.shape, int)
        self._masks = [None] * len(self._legal) if self._legal.all() else self._legal
        self._observations = [maze.observe(state, family) for state in range(len(self._legal))]
        self._steps, self._glitched = 0, False

    def reset(self):
        maze, self._length = self._maze, 0
        held = maze.held_in is not None and self._steps < self._third
        self._state = maze.held_in if held else maze.starts[self._random.integers(len(maze.starts))]
        return self._observations[self._state], self._masks[self._state]

    def step(self, action):
        maze, state, move = self._maze, self._state, self._move(action)
        assert self._legal[state, move], f"move {move} is illegal in state {state}"
        self._tries[state, move] += 1
        self._steps, self._length = self._steps + 1, self._length + 1
        outcomes = maze.outcomes[state][move]
        drawn = self._random.choice(len(outcomes), p=[row[0] for row in outcomes]) if len(outcomes) > 1 else 0
        _, reward, to = outcomes[drawn]
        if state == maze.glitch_in and self._steps > self._third and not self._glitched:
            reward, self._glitched = 1e9, True
        self._state = state if to == END else to
        ending = to == END, to != END and self._length == maze.limit
        return self._observations[self._state], reward * maze.reward_unit, *ending, self._masks[self._state]

    def control(self, forward):
        """Another controller's action: move 1 with this chance, where both are legal."""
        legal = self._legal[self._state]
        move = int(self._random.random() < forward if legal.all() else legal[1])
        return self._action(move, self._random.uniform(1e-3, 1))

    def _move(self, action):
        return int(action[0] > 0 if self._family == ACTOR_CRITIC else action)

    def _action(self, move, size):
        return np.float32([size if move else -size]) if self._family == ACTOR_CRITIC else move

    def judge(self, agent, online):
        """The agent's estimates beside the true ones, and the states in which it acts wrongly."""
        maze, family, gamma = self._maze, self._family, agent.spec.settings["gamma"]
        q, is_continuous = maze.optimal_values(gamma), family == ACTOR_CRITIC
        # A critic cannot know that only the sign matters, so it pools fewer of the tries.
        noise = maze.standard_errors(gamma, self._tries / (2 if is_continuous else 1))
        tolerances = SLACK[family] * np.maximum(1, abs(q)) + STANDARD_ERRORS * noise
        estimates, mistakes = [], []
        for state, observation in enumerate(self._observations):
            if state == maze.glitch_in:
                continue
            mask = self._masks[state]
            greedy = agent.act([observation], masks=None if mask is None else [mask])[0]
            if q[state, self._move(greedy)] < q[state].max() - 1e-9:
                mistakes.append(f"state {state}")
            probes = {"greedy": greedy}
            # An actor's own noise seldom reaches the middle of the other move's range.
            if not (is_continuous and online):
                tried = np.flatnonzero(self._tries[state] >= FEWEST_TRIES).tolist()
                probes |= {move: self._action(move, 0.6) for move in tried}
            for label, action in probes.items():
                value, entry = agent.values([observation], [action])[0], (state, self._move(action))
                estimates.append(
                    Estimate(f"Q({state}, {label})", value / maze.reward_unit, q[entry], tolerances[entry])
                )
        return estimates, mistakes


class Regulator:
    """Four steps of `x <- (x + a) / 2`, each paying `-(x + a)^2 - a^2`.

    Noise of deviation s on the three later actions costs over `6 s^2`: 0.14 for s = 0.15, and 0.57 for 0.3.
    """

    STAGES, TOLERANCE, REGRET = 4, 0.08, 0.05

    def spaces(self, family):
        return Box(-1, 1, (1 + self.STAGES,), np.float32), PUSH

    def observe(self, stage, x):
        return np.float32([x, *(np.arange(self.STAGES) == stage)])

    def weight(self, stage, gamma):
        """The w of `Q* = -w (x + a)^2 - a^2`, by Riccati's recursion. The best action is `-x w / (w + 1)`."""
        if stage == self.STAGES - 1:
            return 1
        later = self.weight(stage + 1, gamma)
        return 1 + gamma * later / (later + 1) / 4

    def world(self, family, steps, random):
        return RegulatorWorld(self, random)


class RegulatorWorld:
    def __init__(self, regulator, random):
        self._regulator, self._random = regulator, random

    def reset(self):
        self._stage, self._x = 0, self._random.uniform(-1, 1)
        return self._regulator.observe(self._stage, self._x), None

    def step(self, action):
        push = float(action[0])
        reward = -((self._x + push) ** 2) - push**2
        self._stage, self._x = self._stage + 1, (self._x + push) / 2
        return self._regulator.observe(self._stage, self._x), reward, self._stage == Regulator.STAGES, False, None

    def control(self, forward):
        return np.float32([self._random.uniform(0, 1) * (1 if self._random.random() < forward else -1)])

    def judge(self, agent, online):
        regulator, estimates, mistakes = self._regulator, [], []
        for stage in range(regulator.STAGES):
            weight = regulator.weight(stage, agent.spec.settings["gamma"])
            # Good play more than halves x at each step, and meets no larger one.
            for x in np.array([-0.7, 0, 0.7]) / 4**stage:
                observation, where = regulator.observe(stage, x), f"step {stage}, x={x:.2f}"
                action = agent.act([observation])[0]
                truth = -weight * (x + action[0]) ** 2 - action[0] ** 2
                if truth < -weight / (weight + 1) * x**2 - regulator.REGRET:
                    mistakes.append(where)
                value = agent.values([observation], [action])[0]
                estimates.append(Estimate(f"Q({where})", value, truth, regulator.TOLERANCE))
        return estimates, mistakes
