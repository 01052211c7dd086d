"""The host's side of a stream: each lane's episode, and the transitions that its steps make."""

import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agentd.hosting.agents import HostedAgent
from agentd.hosting.failures import typed
from agentd.hosting.journal import Journal, Player, Recorder
from agentd.hosting.references import Selector
from agentd.hosting.training import Lockstep
from agentd.learners.base import Appraisal, Policy, Trail, Transitions
from agentd_client import limits
from agentd_client.errors import AgentError, InvalidInput, LimitExceeded, WrongState
from agentd_client.layout import FLOAT32_MAX, Observations
from agentd_client.records import AgentInfo, Event, Mode, Open, Reply, Step

Actor = Policy | Lockstep

START, STEP, TERMINATED, TRUNCATED = map(int, Event)


def check_masks(masks: np.ndarray | None, exempt: Sequence[bool] | bool = False) -> None:
    if masks is not None and not (masks.any(axis=1) | np.asarray(exempt, bool)).all():
        raise InvalidInput("an action mask allows no action")


def check_batch(agent: HostedAgent, rows: int) -> None:
    """Bounds what a batch makes the host hold and send back."""
    part = agent.actions.part
    row_bytes = max(agent.layout.row_bytes, part.size * part.dtype.itemsize, agent.actions.choices)
    most = min(limits.ACT_ROWS, limits.MESSAGE_BYTES // row_bytes)
    if rows > most:
        raise LimitExceeded(f"{agent.name} takes at most {most:,} observations or environments at once")


class Session(ABC):
    """An embedded client's channel, and the state behind a daemon's Interact stream."""

    info: AgentInfo

    def __init__(self, agent: HostedAgent, request: Open, release: Callable[[], None]) -> None:
        """`release` runs once, on `close` or when the session is forgotten."""
        self.agent, self.request = agent, request
        self._running: set[int] = set()
        self._release = weakref.finalize(self, release)

    def close(self) -> None:
        self._release()

    def exchange(self, step: Step) -> Reply:
        (outcome,), _ = exchange_together([(self, step)])
        if isinstance(outcome, AgentError):
            raise outcome
        return outcome

    @abstractmethod
    def blocking_cost(self, step: Step) -> float:
        """The multiplications that this step takes; infinite if it might wait for a lock or the disk."""

    @abstractmethod
    def accept(self, step: Step) -> dict[Actor, list[int]]:
        """Takes in a checked step. Returns the rows that need an action, by who must choose it."""

    def answered(self, step: Step, rows: list[int], actions: np.ndarray) -> None:  # noqa: B027 (optional)
        """Learns of the actions chosen for those rows."""

    def abandon(self, step: Step) -> None:
        """After a failure halfway through a step, ends its episodes, so that a retry learns nothing twice."""
        self._running.difference_update(step.lanes)

    def check(self, step: Step) -> dict[int, bool]:
        """Raises unless the whole step is acceptable. Returns whether each of its lanes is then running."""
        if not self._release.alive:
            raise WrongState("the stream is closed")
        rows, uploading = len(step.observations[0]), self.request.mode is Mode.UPLOAD
        if not rows == len(step.lanes) == len(step.events) == len(step.rewards):
            counts = f"{len(step.lanes)} lanes, {len(step.events)} events and {len(step.rewards)} rewards"
            raise InvalidInput(f"{rows} observations came with {counts}")
        if rows > limits.STEP_ROWS:
            raise LimitExceeded(f"a step may have at most {limits.STEP_ROWS:,} rows")
        running: dict[int, bool] = {}
        for lane, event, reward in zip(step.lanes, step.events, step.rewards, strict=True):
            if not 0 <= lane < self.request.lanes:
                raise InvalidInput(f"there is no lane {lane} in a stream of {self.request.lanes}")
            if not START <= event <= TRUNCATED:
                raise InvalidInput("each row's event must be START, STEP, TERMINATED or TRUNCATED")
            if not abs(reward) <= FLOAT32_MAX:
                raise InvalidInput(f"reward is {reward}; it must be finite and within float32's range")
            if running.get(lane) and not uploading:
                raise InvalidInput(f"lane {lane} has a row after one that asks for an action")
            if event != START and not running.get(lane, lane in self._running):
                raise WrongState("step came before start: no episode is running")
            running[lane] = event <= STEP
        if uploading and step.taken_actions is None:
            raise InvalidInput("an upload needs the actions that were taken")
        if step.masks is not None:
            check_masks(step.masks, [event == TERMINATED for event in step.events])
        return running

    def commit(self, running: dict[int, bool]) -> None:
        for lane, is_running in running.items():
            (self._running.add if is_running else self._running.discard)(lane)


class Evaluation(Session):
    """Greedy episodes, each played to its end by the weights that it began with."""

    def __init__(
        self, agent: HostedAgent, selector: Selector, request: Open, release: Callable[[], None], journal: Journal
    ) -> None:
        self._recorder = recorder = Recorder(journal, agent)

        def end() -> None:
            recorder.close()
            release()

        super().__init__(agent, request, end)
        self._selector = selector
        self.info = agent.info(selector)
        policy = agent.policy(selector if self.info.version is None else self.info.version)
        self._cost = policy.cost
        self._held = policy if request.hold else None
        self._policies: dict[int, Policy] = {}

    def blocking_cost(self, step: Step) -> float:
        return np.inf if START in step.events and not self._held else self._cost * len(step.events)

    def accept(self, step: Step) -> dict[Actor, list[int]]:
        current = self._held
        if not current:
            player = self._newest_player() if START in step.events else None
            self._recorder.saw(step, player)
            current = player.policy if player else None
        asked: dict[Actor, list[int]] = defaultdict(list)
        for row, (lane, event) in enumerate(zip(step.lanes, step.events, strict=True)):
            if event == START and current:
                self._policies[lane] = current
            if event <= STEP:
                asked[self._policies[lane]].append(row)
            else:
                del self._policies[lane]
        return asked

    def answered(self, step: Step, rows: list[int], actions: np.ndarray) -> None:
        self._recorder.chose(step, rows, actions)

    def _newest_player(self) -> Player:
        catalogue, source = self.agent.resolve(self._selector)
        if isinstance(source, Lockstep):
            return Player(source.snapshot(), None, source.learner.steps)
        return Player(self.agent.policy(source), source, catalogue.versions[source].stats.steps)

    def close(self) -> None:
        super().close()
        self._held, self._policies = None, {}


@dataclass(slots=True)
class _Episode:
    observation: Observations
    action: np.ndarray | None = None
    total_reward: float = 0.0
    trail: Trail = field(default_factory=Trail)


class Learning(Session):
    """Episodes that feed the agent's learner."""

    def __init__(self, agent: HostedAgent, request: Open, release: Callable[[], None]) -> None:
        owner = object()

        def end() -> None:
            agent.end_learning(owner)
            release()

        super().__init__(agent, request, end)
        training = agent.begin_learning(owner)
        self._training: Lockstep | None = training
        self._cost = training.learner.policy.cost
        self._episodes: dict[int, _Episode] = {}
        self.info = agent.info("latest")

    def blocking_cost(self, step: Step) -> float:
        at_once = self.request.mode is Mode.LEARN and self._training and self._training.answers_at_once()
        return self._cost * len(step.events) if at_once else np.inf

    def accept(self, step: Step) -> dict[Actor, list[int]]:
        training, episodes = self._training, self._episodes
        if training is None:
            raise WrongState("the stream is closed")
        stepped, before, actions, trails, returns, asking = [], [], [], [], [], []
        for row, (lane, event) in enumerate(zip(step.lanes, step.events, strict=True)):
            observation = [part[row].copy() for part in step.observations]
            if event == START:
                episodes[lane] = _Episode(observation)
            else:
                episode = episodes[lane]
                stepped.append(row)
                before.append(episode.observation)
                actions.append(episode.action)
                trails.append(episode.trail)
                episode.observation = observation
                episode.total_reward += step.rewards[row]
            if event <= STEP:
                asking.append(row)
            else:
                returns.append(episodes.pop(lane).total_reward)

        uploading = self.request.mode is Mode.UPLOAD
        if stepped:
            rows = _index(stepped, step)
            transitions = Transitions(
                observations=[np.array(part) for part in zip(*before, strict=True)],
                actions=np.array(actions) if step.taken_actions is None else step.taken_actions[rows],
                rewards=np.array(step.rewards)[rows],
                next_observations=[part[rows] for part in step.observations],
                terminated=np.array([step.events[row] == TERMINATED for row in stepped]),
                next_masks=None if step.masks is None else step.masks[rows],
                trails=trails,
            )
            training.feed(transitions, returns, wait=uploading)
        return {training: asking} if asking and not uploading else {}

    def answered(self, step: Step, rows: list[int], actions: np.ndarray) -> None:
        # A copy, since an embedded client may change the array that it is given.
        for row, action in zip(rows, actions.copy(), strict=True):
            self._episodes[step.lanes[row]].action = action

    def close(self) -> None:
        super().close()
        self._training = None


def _index(rows: list[int], step: Step) -> list[int] | slice:
    return slice(None) if len(rows) == len(step.events) else rows


class _Question(NamedTuple):
    position: int
    session: Session
    step: Step
    rows: list[int]


def exchange_together(steps: Sequence[tuple[Session, Step]]) -> tuple[list[Reply | AgentError], list[int]]:
    """Answers several sessions of one agent, with one forward pass for each set of weights.

    Returns each session's reply or error, and the size of each pass.
    """
    failures: dict[int, AgentError] = {}
    questions: dict[Actor, list[_Question]] = defaultdict(list)
    for position, (session, step) in enumerate(steps):
        try:
            running = session.check(step)
        except AgentError as error:
            failures[position] = error
            continue
        try:
            session.commit(running)
            for actor, rows in session.accept(step).items():
                questions[actor].append(_Question(position, session, step, rows))
        except Exception as error:
            session.abandon(step)
            failures[position] = typed(error)

    pieces: dict[int, list[tuple[list[int], Reply]]] = defaultdict(list)
    for actor, group in questions.items():
        try:
            for question, reply in zip(group, _ask(actor, group), strict=True):
                question.session.answered(question.step, question.rows, reply.actions)
                pieces[question.position].append((question.rows, reply))
        except Exception as error:
            for question in group:
                question.session.abandon(question.step)
                failures[question.position] = typed(error)

    outcomes = [failures.get(i) or _assemble(session, pieces[i]) for i, (session, _) in enumerate(steps)]
    return outcomes, [sum(len(question.rows) for question in group) for group in questions.values()]


def _ask(actor: Actor, group: list[_Question]) -> list[Reply]:
    picked = [[part[_index(q.rows, q.step)] for part in q.step.observations] for q in group]
    observations = picked[0] if len(group) == 1 else [np.concatenate(part) for part in zip(*picked, strict=True)]
    masks = None
    if any(q.step.masks is not None for q in group):
        choices = group[0].session.agent.actions.choices
        masks = np.concatenate(
            [np.ones((len(q.rows), choices), bool) if q.step.masks is None else q.step.masks[q.rows] for q in group]
        )
    actions, appraisal = actor.act(observations, masks), None
    if isinstance(actor, Policy) and any(q.session.request.with_estimators for q in group):
        appraisal = actor.appraise(observations, actions, masks)
    elif isinstance(actor, Policy) and any(q.session.request.with_values for q in group):
        appraisal = Appraisal(actor.values(observations, actions))
    replies, start = [], 0
    for question in group:
        own = slice(start, start := start + len(question.rows))
        replies.append(_reply(question.session.request, actions, appraisal, own))
    return replies


def _reply(request: Open, actions: np.ndarray, appraisal: Appraisal | None, rows: slice) -> Reply:
    """One session's rows of a pass, with as much as it asked for."""
    if appraisal is None or not request.with_values:
        return Reply(actions[rows])
    values, estimators, gaps = appraisal
    if not request.with_estimators:
        return Reply(actions[rows], values[rows])
    own = estimators and {name: column[rows] for name, column in estimators.items()}
    return Reply(actions[rows], values[rows], own, None if gaps is None else gaps[rows])


def _assemble(session: Session, pieces: list[tuple[list[int], Reply]]) -> Reply:
    """Puts the replies of several sets of weights back in the order of the rows."""
    if len(pieces) == 1:
        return pieces[0][1]
    with_values, part = session.request.with_values, session.agent.actions.part
    if not pieces:
        return Reply(np.empty((0, *part.shape), part.dtype), np.empty(0, np.float32) if with_values else None)
    order = np.argsort([row for rows, _ in pieces for row in rows])
    actions = np.concatenate([reply.actions for _, reply in pieces])[order]
    values = [reply.values for _, reply in pieces if reply.values is not None]
    return Reply(actions, np.concatenate(values)[order] if values else None)
