"""Choosing an action, and learning from one transition. Hosted agents and simulated runs both call these."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from agentd import targets
from agentd.algorithms.rules import Rule
from agentd.algorithms.settings import TabularSettings
from agentd.learners.tabular import rules
from agentd.learners.tabular.averages import Averages, fence, record, value_of
from agentd.learners.tabular.compiling import compiled, inlined, unsigned
from agentd.learners.tabular.draws import below, below_sigmoid, uniform
from agentd.learners.tabular.rules import Lookahead, argmax, total, value_by

_optimistic_turn, _next_subsets = inlined(targets.optimistic_turn), inlined(targets.next_subsets)

# A measured return ends once the rewards still to come would weigh less than this.
_TAIL_WEIGHT = 0.005
_NONE = -1
# A power would take a third of an update's time, so this many step sizes are worked out ahead.
_LISTED_RATES = 2**20


class Method(NamedTuple):
    """A rule and its settings, in the form that compiled code takes."""

    value: int
    pessimistic: int
    adaptive: bool
    adapts_subset: bool
    counts_visits: bool
    breaks_ties: bool
    decay: np.ndarray
    normalise_rewards: bool
    gamma: float
    tau: float
    m: int
    n: int
    beta: float
    c: float
    learning_rate: float
    rate_exponent: float
    final_learning_rate: float
    epsilon_exponent: float
    final_epsilon: float
    exploration_steps: int

    @classmethod
    def of(cls, rule: Rule, settings: TabularSettings) -> Self:
        pessimistic = _NONE if rule.pessimistic is None else getattr(rules, rule.pessimistic)
        plain = {name: cls.__annotations__[name](value) for name, value in settings if name in cls._fields}
        flags = rule.adaptive, rule.adapts_subset, settings.clock == "visits", settings.initial_deviation == 0
        return cls(getattr(rules, rule.value), pessimistic, *flags, _decay(settings.rate_exponent), **plain)


@lru_cache(maxsize=4)
def _decay(exponent: float) -> np.ndarray:
    return np.arange(1.0, _LISTED_RATES + 1) ** -exponent


class Tables(NamedTuple):
    """All that a tabular learner remembers."""

    mean: np.ndarray  # [states, actions]: the policy
    values: np.ndarray  # [states, members, actions], as are the next two
    previous: np.ndarray  # each entry before its last update
    counts: np.ndarray
    visits: np.ndarray  # [states]
    order: np.ndarray  # the members, shuffled so that the first few are a random subset
    updates: np.ndarray
    subset: np.ndarray
    probe: np.ndarray  # see `_measure_error`
    reward_sizes: np.ndarray  # the largest and the second largest
    exploring: np.ndarray
    learning: np.ndarray

    @classmethod
    def fresh(cls, states: int, members: int, actions: int, settings: TabularSettings, seed: int) -> Self:
        generator = np.random.default_rng(seed)
        values = generator.normal(0, settings.initial_deviation, (states, members, actions))
        exploring, learning = generator.integers(2**64, size=(2, 1), dtype=np.uint64)
        return cls(
            mean=values.mean(1),
            values=values,
            previous=values.copy(),
            counts=np.zeros(values.shape, np.int64),
            visits=np.zeros(states, np.int64),
            order=np.arange(members),
            updates=np.zeros(1, np.int64),
            subset=np.array([settings.subset]),
            probe=np.zeros(3),
            reward_sizes=np.zeros(2),
            exploring=exploring,
            learning=learning,
        )

    @staticmethod
    def size(states: int, members: int, actions: int) -> int:
        """In bytes."""
        return 8 * states * (actions * (1 + 3 * members) + 1)


@compiled
def choose(tables: Tables, method: Method, state: int, values: np.ndarray, preferences: np.ndarray) -> int:
    """An epsilon-greedy index into `values`, the legal actions' estimates in `state`. `preferences` settle ties."""
    visits, coin = tables.visits[unsigned(state)] + 1, uniform(tables.exploring)
    # The paper's exponent is the usual one, and a power costs as much as the rest of the choice.
    rare = coin * coin * visits < 1 if method.epsilon_exponent == 0.5 else coin < visits**-method.epsilon_exponent
    early = (1 - coin) * method.exploration_steps > (1 - method.final_epsilon) * tables.updates[0]
    if rare or early or coin < method.final_epsilon:
        return unsigned(below(tables.exploring, len(values)))
    return _any_best(values, preferences, tables.exploring) if method.breaks_ties else argmax(values)


@inlined
def _any_best(values: np.ndarray, preferences: np.ndarray, random: np.ndarray) -> int:
    """Values that start at 0 stay equal until a reward is found, and always taking the first would not search."""
    best, ties = argmax(values), 1
    for action in range(best + unsigned(1), unsigned(len(values))):
        if values[action] == values[best] and preferences[action] >= preferences[best]:
            ties = ties + 1 if preferences[action] == preferences[best] else 1
            best = best if below(random, ties) else action
    return best


@compiled
def learn(
    tables: Tables,
    averages: Averages | None,
    method: Method,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    next_values: np.ndarray,
    next_previous: np.ndarray,
) -> bool:
    """Updates one random table. Returns whether the target was the rule's first, optimistic one.

    The last two arguments are the legal actions' columns of `values` and `previous` in `next_state`.
    With and without `averages`, it is compiled apart, so that neither kind of update pays for the other.
    """
    members, random = len(tables.order), tables.learning
    # One draw serves twice: its whole part picks the table, and its fraction is independent of that.
    draw = uniform(random) * members
    state, action, member = unsigned(state), unsigned(action), unsigned(int(draw))
    estimate, count = tables.values[state, member, action], tables.counts[state, member, action]
    discount = 0.0 if terminated else method.gamma
    tau, c, sizes = method.tau, method.c, tables.reward_sizes
    if method.normalise_rewards or averages is not None:
        sizes[0], sizes[1] = max(sizes[0], abs(reward)), max(sizes[1], min(sizes[0], abs(reward)))
    if method.normalise_rewards and sizes[0]:
        # The largest may be a glitch. A mean would follow small step costs, and make Eq. 6 too sharp to learn a goal.
        unit = sizes[1] if sizes[1] else sizes[0]
        tau, c = tau / unit, c * unit
    best, subset = argmax(next_values[member]), tables.subset[0]
    at = Lookahead(next_values, next_previous, member, best, subset, tables.order, random, tau, method.beta, c)
    # Eq. 6 compares errors in V alone where that is averaged apart: a lucky reward must not choose its own target.
    paid, expected = reward, estimate
    if averages is not None:
        paid, expected = 0.0, discount * averages.ahead[state, member, action]

    optimistic = True
    if method.pessimistic != _NONE and not method.adaptive:
        optimistic = _optimistic_turn(count if method.counts_visits else tables.updates[0], method.m, method.n)
    value = value_by(method.value if optimistic else method.pessimistic, at)
    error = paid + discount * value - expected
    if method.adaptive:
        low_value = value_by(method.pessimistic, at)
        low = paid + discount * low_value - expected
        optimistic = below_sigmoid(draw - int(draw), tau * (abs(low) - abs(error)))  # Eq. 6
        # A branch here would be mispredicted half the time.
        error = optimistic * error + (not optimistic) * low
        value = value if optimistic else low_value
    if method.adapts_subset:
        _measure_error(tables, c, state, action, reward, next_state, discount)

    entry = state, member, action
    if averages is None:
        tables.counts[entry] = count + 1
        decay = method.decay[unsigned(count)] if count < _LISTED_RATES else (count + 1) ** -method.rate_exponent
        _store(tables, entry, estimate + max(method.final_learning_rate, method.learning_rate * decay) * error)
    else:
        fenced, earlier, owed = fence(averages, entry, reward, sizes[1])
        if owed:
            averages.rewards[earlier] += owed / tables.counts[earlier]
            _recompute(tables, averages, earlier, method.gamma)
        tables.counts[entry] = count + 1
        record(averages, tables.counts, entry, fenced, value, next_state, discount)
        _recompute(tables, averages, entry, method.gamma)
    tables.previous[state, member, action] = estimate
    tables.visits[state] += 1
    tables.updates[0] += 1
    return optimistic


@inlined
def _recompute(tables: Tables, averages: Averages, entry: tuple, gamma: float) -> None:
    state, _, action = entry
    value = value_of(averages, entry, tables.counts[entry], gamma)
    # A table that has no try of its own borrows the value. Else it would pick, at 0, what another knows to be ruinous.
    for member in range(len(tables.order)):
        if not tables.counts[state, member, action]:
            tables.values[state, member, action] = value
    _store(tables, entry, value)


@inlined
def _store(tables: Tables, entry: tuple, value: float) -> None:
    state, _, action = entry
    tables.values[entry] = value
    tables.mean[state, action] = total(tables.values[state], action) * (1 / len(tables.order))


@inlined
def _measure_error(
    tables: Tables, tolerance: float, state: int, action: int, reward: float, next_state: int, discount: float
) -> None:
    """AdaEQ: compares one estimate with the return that follows it, then redraws the subset's size.

    The probe waits in the state that it has reached, and any step from there carries it on. States
    are Markov, so that is a true trajectory however episodes are interleaved or cut.
    """
    error, weight, waiting_in = tables.probe[0], tables.probe[1], tables.probe[2]
    if not weight:
        error, weight = tables.mean[state, action], 1.0
    elif state != waiting_in:
        return
    error, weight = error - weight * reward, weight * discount
    if weight < _TAIL_WEIGHT:
        fewest, most = _next_subsets(tables.subset[0], len(tables.order), error > tolerance)
        tables.subset[0], weight = fewest + below(tables.learning, most - fewest + 1), 0.0
    tables.probe[0], tables.probe[1], tables.probe[2] = error, weight, next_state
