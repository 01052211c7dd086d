"""A tabular agent as hosting sees it."""

import copy
import math
import operator
from typing import Any, Self

import numpy as np
from gymnasium import Space

from agentd.algorithms.blueprints import Blueprint
from agentd.algorithms.rules import Mix
from agentd.learners.base import Appraisal, Arrays, Exploration, Learner, Policy, Saved, copy_into, numbered
from agentd.learners.diagnostics import widen_value_bound, with_run_length
from agentd.learners.tabular import steps
from agentd.learners.tabular.averages import Averages
from agentd.learners.tabular.logs import Columns, Log
from agentd.learners.tabular.steps import Method, Tables
from agentd.networks.heads import Choices, legal_only
from agentd.replay.transitions import Transitions
from agentd_client.layout import FLOAT32_MAX, Layout, Observations

# One lucky try can make a loop look better than it is.
_ENOUGH_TRIES = 2
_DIAGNOSTICS_WEIGHT = 0.001
# An imported file may hold any number, and compiled code looks step sizes up by count without checking.
_MOST_TRIES = 10**12


class States:
    """Numbers the observations of a space whose parts are all Discrete or MultiDiscrete."""

    def __init__(self, space: Space) -> None:
        self._parts = [Choices(part) for part in Layout(space).parts]
        # The cap is far past any memory, and keeps the size within what a message can state.
        self.count = min(math.prod(part.count for part in self._parts), 2**80)

    def number(self, observations: Observations) -> np.ndarray:
        numbers: Any = 0
        for part, array in zip(self._parts, observations, strict=True):
            numbers = numbers * part.count + part.from_environment(array)
        return numbers


class TablePolicy(Policy):
    """The mean of the learner's tables."""

    def __init__(self, blueprint: Blueprint, device: object) -> None:
        self.states, self.codec = States(blueprint.observation_space), Choices.of(blueprint.action_space)
        self.table = np.zeros((self.states.count, self.codec.count))
        # What each value rests on, so that an exported one can learn on: a table's tries, their mean reward, and
        # how many of them did not terminate.
        self.evidence = np.zeros((*self.table.shape, 3))
        self.cost = self.codec.count
        self.alternates, self._count = blueprint.rule.alternates, blueprint.members
        self.members: np.ndarray | None = None  # [states, members, actions], where there are several
        self.is_pretrained = False

    def allowed(self, states: Any, masks: np.ndarray | None) -> np.ndarray | None:
        """The masks. Once pretrained, less the actions that were tried too seldom, unless that would leave none."""
        if not self.is_pretrained:
            return masks
        support = self.support(states)
        support = support if masks is None else np.where(masks, support, -1)
        return support == support.max(-1, keepdims=True)

    def support(self, states: Any) -> np.ndarray:
        """Each action's tries, up to as many as it needs."""
        return np.minimum(np.ceil(self.evidence[states, :, 0] * self._count - 1e-6), _ENOUGH_TRIES)

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        states = self.states.number(observations)
        return self.codec.to_environment(legal_only(self.table[states], self.allowed(states, masks)).argmax(1))

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return _float32(self.table[self.states.number(observations), self.codec.from_environment(actions)])

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        """The gap is the mean over which table is the one updated."""
        values = self.values(observations, actions)
        if self.members is None:
            return Appraisal(values)
        states = self.states.number(observations)
        tables, gaps = self.members[states].swapaxes(0, 1), None
        if self.alternates:
            best = legal_only(tables, self.allowed(states, masks)).argmax(2, keepdims=True)
            gaps = _float32(np.take_along_axis(tables - tables[::-1], best, 2).mean((0, 2)))
        own = tables[:, np.arange(len(actions)), self.codec.from_environment(actions)]
        return Appraisal(values, numbered("table", _float32(own)), gaps)

    def snapshot(self) -> Self:
        twin = copy.copy(self)
        twin.table, twin.evidence, twin.members = self.table.copy(), self.evidence.copy(), copy.copy(self.members)
        return twin

    def arrays(self) -> Arrays:
        members = {} if self.members is None else {"members": self.members}
        mark = {"pretrained": np.ones(1)} if self.is_pretrained else {}
        return {"q": self.table, "evidence": self.evidence, **members, **mark}

    def load(self, saved: Saved) -> None:
        """A version need not hold the separate tables."""
        states, actions = self.table.shape
        self.members = np.zeros((states, self._count, actions)) if self._count > 1 and "members" in saved else None
        self.is_pretrained = "pretrained" in saved
        super().load(saved)


def _float32(values: np.ndarray) -> np.ndarray:
    return values.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)


class TabularLearner(Learner):
    """Learns each transition as it arrives: an update is cheaper than a place in a queue, so none is skipped."""

    policy_type = TablePolicy
    policy: TablePolicy

    def __init__(self, blueprint: Blueprint, device: object) -> None:
        self.steps = self.updates = 0
        self.policy = TablePolicy(blueprint, device)
        self._method = Method.of(blueprint.rule, blueprint.settings)
        self._keeps_dial = blueprint.rule.mix in (Mix.STEERED, Mix.BALANCED)
        states, actions = self.policy.table.shape
        self.tables = Tables.fresh(states, blueprint.members, actions, blueprint.settings, blueprint.seed)
        self.averages = Averages.fresh(states, blueprint.members, actions, blueprint.settings)
        self.policy.table = self.tables.mean
        self.policy.members = self.tables.values if blueprint.members > 1 else None
        self._recent: dict[str, float] = {}
        self._last_choice: bool | None = None
        self._announced = False
        self._log = Log()
        self._explore_gently(False)
        # So that no client's step waits for the compiler.
        scratch = Tables.fresh(1, blueprint.members, 1, blueprint.settings, 0)
        averages = Averages.fresh(1, blueprint.members, 1, blueprint.settings)
        steps.choose(scratch, self._method, 0, scratch.mean[0], scratch.mean[0])
        steps.learn(scratch, averages, self._method, 0, 0, 0.0, 0, False, scratch.values[0], scratch.previous[0])

    @classmethod
    def memory(cls, blueprint: Blueprint) -> tuple[int, int]:
        states, actions = States(blueprint.observation_space).count, Choices.of(blueprint.action_space).count
        policy = 8 * states * actions * (4 + blueprint.members * (blueprint.members > 1))
        evidence, shape = 24 * states * actions, (states, blueprint.members, actions)
        live = Tables.size(*shape) + Averages.size(*shape) * blueprint.settings.averaging + evidence
        # Background pacing holds up to two snapshots.
        return policy, live + 2 * policy

    def exploration(self, policy: TablePolicy) -> Exploration:
        """What `steps.choose` does, for every state at once."""
        method, tables = self._exploring, self.tables
        progress = min(1.0, tables.updates[0] / method.exploration_steps) if method.exploration_steps else 1.0
        chance = np.maximum(
            (tables.visits + 1.0) ** -method.epsilon_exponent, 1 - (1 - method.final_epsilon) * progress
        )
        preferences = self.averages.horizons if self.averages else policy.table
        return Exploration(chance, preferences=preferences if method.breaks_ties else None)

    def explore(self, policy: TablePolicy, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        choices = []
        for row, state in enumerate(policy.states.number(observations).tolist()):
            legal = np.arange(policy.codec.count) if masks is None else np.flatnonzero(masks[row])
            values = policy.table[state, legal]
            if policy.is_pretrained:
                values = legal_only(policy.table[state], policy.allowed(state, masks if masks is None else masks[row]))[
                    legal
                ]
            # Of equally good actions, one that is untried, or that keeps the episode going, may find the most.
            preferences = self.averages.horizons[state, legal] if self.averages else values
            choices.append(legal[steps.choose(self.tables, self._exploring, state, values, preferences)])
        return policy.codec.to_environment(np.array(choices))

    def observe(self, transitions: Transitions) -> int:
        self._learn(self._numbered(transitions), transitions.next_masks)
        self.steps += len(transitions.rewards)
        # Hosting takes a new snapshot after each `update`, so one is due for all that has changed.
        due, self._announced = not self._announced, True
        return int(due)

    def _numbered(self, transitions: Transitions) -> Columns:
        number = self.policy.states.number
        return (
            number(transitions.observations),
            self.policy.codec.from_environment(transitions.actions),
            transitions.rewards.astype(np.float64),
            number(transitions.next_observations),
            transitions.terminated,
        )

    def _learn(self, columns: Columns, masks: np.ndarray | None, is_repeat: bool = False) -> None:
        tables, policy = self.tables, self.policy
        for row, transition in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
            state, action, reward, next_state, terminated = transition
            mask, judged = None if masks is None else masks[row], next_state
            if policy.is_pretrained:
                # An unknown state borrows a known one's value: its own 0 would draw an agent that pays costs.
                if not tables.visits[next_state]:
                    judged, mask = state if tables.visits[state] else tables.visits.argmax(), None
                mask = policy.allowed(judged, mask)
            ahead = [tables.values[judged], tables.previous[judged]]
            if mask is not None and not terminated:
                ahead = [array.compress(mask, axis=1) for array in ahead]
            optimistic = steps.learn(tables, self.averages, self._method, *transition, *ahead)
            if not is_repeat:
                self._note_evidence(state, action)
            self.updates += 1
            self._track("mean_q", tables.mean.item(state, action))
            widen_value_bound(self._recent, abs(reward), self._method.gamma)
            if self.policy.alternates:
                self._track("optimistic_share", optimistic)
                self._track("runs_per_target", optimistic != self._last_choice)
                self._last_choice = optimistic

    def update(self, times: int = 1) -> None:
        self._announced = False

    def keep(self, transitions: Transitions) -> None:
        self._log.add(self._numbered(transitions), transitions.next_masks)
        self.steps += len(transitions.rewards)

    def pretraining_updates(self) -> int:
        return self._log.usual_updates

    def pretrain(self, done: int, total: int) -> int:
        """The log is forgotten after the last update, since a table has no replay."""
        self.policy.is_pretrained = True
        self._explore_gently(True)
        columns, masks = self._log.backwards(done, total - done)
        self._learn(columns, masks, is_repeat=done >= len(self._log))
        if done + len(columns[0]) == len(self._log):
            self._solve_log()
        if done + len(columns[0]) == total:
            self._log = Log()
            self._count_each_step_once()
        return len(columns[0])

    def _solve_log(self) -> None:
        """Later passes start from the values that the log implies. Alone, they would not reach a long horizon's."""
        if not (averages := self.averages):
            return
        tables, policy, gamma = self.tables, self.policy, self._method.gamma
        support = policy.support(slice(None))
        allowed = support == support.max(1, keepdims=True).clip(1)
        solved = self._log.solve(tables.mean, policy.evidence[..., 1], allowed, gamma)
        tables.values[:] = tables.previous[:] = solved[:, None]
        tables.mean[:] = solved
        averages.adopt(tables.values, tables.counts, averages.rewards.copy(), averages.continued, gamma)

    def _count_each_step_once(self) -> None:
        """Else repeats of the log would outweigh all that the agent finds later."""
        tables = self.tables
        share = min(1.0, self.steps / tables.counts.sum())
        counts = np.ceil(tables.counts * share)
        if self.averages:
            self.averages.continued[:] = np.round(self.averages.continued * counts / tables.counts.clip(1))
        tables.counts[:], tables.visits[:] = counts, counts.sum((1, 2))

    def _explore_gently(self, has_head_start: bool) -> None:
        """Pretrained or imported, it skips the start at which all actions are random."""
        self._has_head_start = has_head_start
        self._exploring = self._method._replace(exploration_steps=0) if has_head_start else self._method

    def _note_evidence(self, state: int, action: int) -> None:
        counts, reward, continued = self.tables.counts[state, :, action].tolist(), 0.0, 0
        if self.averages:
            reward = sum(map(operator.mul, counts, self.averages.rewards[state, :, action].tolist())) / sum(counts)
            continued = sum(self.averages.continued[state, :, action].tolist())
        self.policy.evidence[state, action] = sum(counts) / len(counts), reward, continued / len(counts)

    def _track(self, name: str, value: float) -> None:
        mean = self._recent.get(name, value)
        self._recent[name] = mean + max(_DIAGNOSTICS_WEIGHT, 1 / self.updates) * (value - mean)

    def diagnostics(self) -> dict[str, float]:
        return with_run_length(self._recent, self.updates)

    def _arrays(self) -> Arrays:
        unsaved = ("mean",) if self._keeps_dial else ("mean", "dial")
        arrays = {f"tables.{name}": array for name, array in self.tables._asdict().items() if name not in unsaved}
        if self.averages:
            arrays |= {f"averages.{name}": array for name, array in self.averages._asdict().items()}
        return arrays

    def state(self) -> tuple[Arrays, dict[str, Any]]:
        values = {"recent": dict(self._recent), "last_choice": self._last_choice, "head_start": self._has_head_start}
        return self._arrays(), values

    def restore(self, arrays: Saved, values: dict[str, Any]) -> None:
        self._recent, self._last_choice = dict(values["recent"]), values["last_choice"]
        self._explore_gently(values["head_start"])
        copy_into(self._arrays(), arrays)

    def adopt(self, policy_arrays: Saved, steps: int, updates: int) -> None:
        tables, evidence, first = self.tables, self.policy.evidence, self.tables.mean.copy()
        copy_into({"q": tables.mean, "evidence": evidence}, policy_arrays)
        self.steps, self.updates, tables.updates[0] = steps, updates, updates
        self.policy.is_pretrained = "pretrained" in policy_arrays
        self._explore_gently(updates > 0)
        # An agent that was only just created keeps its independent first tables.
        if not np.array_equal(first, tables.mean):
            tables.values[:] = tables.previous[:] = tables.mean[:, None]
        tries, rewards, continued = np.moveaxis(evidence, 2, 0)[:, :, None]
        tables.counts[:] = np.ceil(tries).clip(0, _MOST_TRIES)
        tables.visits[:] = tables.counts.sum((1, 2))
        if self.averages:
            self.averages.adopt(tables.values, tables.counts, rewards, np.ceil(continued), self._method.gamma)
