"""Choosing an action, and learning from one transition. Hosted agents and simulated runs both call these."""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from agentd import targets
from agentd.algorithms.rules import Mix, Rule
from agentd.algorithms.settings import TabularSettings
from agentd.learners.tabular import rules
from agentd.learners.tabular.averages import Averages, fence, record, value_of
from agentd.learners.tabular.compiling import compiled, inlined, unsigned
from agentd.learners.tabular.draws import below, below_sigmoid, uniform
from agentd.learners.tabular.rules import Lookahead, argmax, total, value_by

_optimistic_turn, _next_subsets = inlined(targets.optimistic_turn), inlined(targets.next_subsets)
_steered = inlined(targets.steered)
_TURNS, _ADAPTIVE, _STEERED, _BALANCED = map(int, (Mix.TURNS, Mix.ADAPTIVE, Mix.STEERED, Mix.BALANCED))

# A measured return ends once the rewards still to come would weigh less than this.
_TAIL_WEIGHT = 0.005
_NONE = -1
# A power would take a third of an update's time, so this many step sizes are worked out ahead.
_LISTED_RATES = 2**20


class Method(NamedTuple):
    """A rule and its settings, in the form that compiled code takes."""

    value: int
    pessimistic: int
    mix: int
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
    rank: int
    eta: float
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
        flags = int(rule.mix), rule.adapts_subset, settings.clock == "visits", settings.initial_deviation == 0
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
    probe: np.ndarray  # see `_follow_probe`
    dial: np.ndarray  # see `_steer` and `_balance`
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
            dial=np.zeros(5),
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
    at = Lookahead(
        next_values, next_previous, member, best, subset, tables.order, random, tau, method.beta, c, method.rank
    )
    # Eq. 6 compares errors in V alone where that is averaged apart: a lucky reward must not choose its own target.
    paid, expected = reward, estimate
    if averages is not None:
        paid, expected = 0.0, discount * averages.ahead[state, member, action]

    optimistic = True
    if method.mix == _TURNS:
        optimistic = _optimistic_turn(count if method.counts_visits else tables.updates[0], method.m, method.n)
    elif method.mix == _STEERED:
        optimistic = draw - int(draw) < _steer(tables, state, action, reward, next_state, discount)
    value = value_by(method.value if optimistic else method.pessimistic, at)
    error = paid + discount * value - expected
    if method.mix == _ADAPTIVE:
        low_value = value_by(method.pessimistic, at)
        low = paid + discount * low_value - expected
        optimistic = below_sigmoid(draw - int(draw), tau * (abs(low) - abs(error)))  # Eq. 6
        # A branch here would be mispredicted half the time.
        error = optimistic * error + (not optimistic) * low
        value = value if optimistic else low_value
    elif method.mix == _BALANCED:
        gap = value - value_by(method.pessimistic, at)
        value -= gap * (1 - _balance(tables.dial, error, discount * gap, method.eta))
        error = paid + discount * value - expected
    if method.adapts_subset and _follow_probe(tables, state, action, reward, next_state, discount):
        fewest, most = _next_subsets(tables.subset[0], members, tables.probe[0] > c)
        tables.subset[0] = fewest + below(random, most - fewest + 1)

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
def _follow_probe(tables: Tables, state: int, action: int, reward: float, next_state: int, discount: float) -> bool:
    """Compares one estimate with the return that follows it. Returns whether `probe[0]` now holds the whole error.

    The probe waits in the state that it has reached, and any step from there carries it on. States
    are Markov, so that is a true trajectory however episodes are interleaved or cut.
    """
    error, weight, waiting_in = tables.probe[0], tables.probe[1], tables.probe[2]
    if not weight:
        error, weight = tables.mean[state, action], 1.0
    elif state != waiting_in:
        return False
    error, weight = error - weight * reward, weight * discount
    tables.probe[0], tables.probe[1], tables.probe[2] = error, weight * (weight >= _TAIL_WEIGHT), next_state
    return weight < _TAIL_WEIGHT


@inlined
def _steer(tables: Tables, state: int, action: int, reward: float, next_state: int, discount: float) -> float:
    """The chance of an optimistic target.

    `dial` holds its distance from a half, the probe's first estimate, the sums of finished probes' errors and sizes,
    and the update at which those were last used.
    """
    dial, values, is_new = tables.dial, tables.mean[state], not tables.probe[1]
    if is_new:
        dial[1] = values[action]
    # The probe waits for a greedy step, so its return is the greedy policy's, whoever explores meanwhile.
    is_followed = is_new or values[action] == values[argmax(values)]
    if is_followed and _follow_probe(tables, state, action, reward, next_state, discount):
        dial[2], dial[3] = dial[2] + tables.probe[0], dial[3] + abs(dial[1] - tables.probe[0])
    if tables.updates[0] >= dial[4] + targets.STEERING_PERIOD:
        dial[0] = _steered(dial[0] + 0.5, dial[2], dial[3]) - 0.5
        if not dial[3]:
            tables.probe[1] = 0  # it may be waiting in a state that the agent has left for good
        dial[2], dial[3], dial[4] = 0, 0, tables.updates[0]
    return dial[0] + 0.5


@inlined
def _balance(dial: np.ndarray, high_error: float, gap: float, eta: float) -> float:
    """As `targets.balance`. `dial` holds the sum and the count of the weights, besides a first one of 1."""
    weight = mean = (1 + dial[0]) / (1 + dial[1])
    if gap > 0:
        weight = min(max(mean + eta * (high_error - (1 - mean) * gap) / gap, 0.0), 1.0)
    dial[0], dial[1] = dial[0] + weight, dial[1] + 1
    return weight
