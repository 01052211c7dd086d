"""The host's side of a stream: each lane's episode, and the transitions that its steps make."""

import weakref
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from agentd.hosting.agents import HostedAgent
from agentd.hosting.failures import typed
from agentd.hosting.journal import Journal, JournalWriter
from agentd.hosting.returns import Outcomes
from agentd.hosting.training import Training
from agentd.learners.base import Appraisal, Policy
from agentd.replay.transitions import Trail, Transitions
from agentd.store.references import Selector
from agentd_client import limits
from agentd_client.errors import AgentError, LimitExceeded, WrongState
from agentd_client.lanes import Lanes
from agentd_client.layout import Observations
from agentd_client.records import START, STEP, TERMINATED, AgentInfo, Mode, Open, Reply, Step

Actor = Policy | Training
Rows = Sequence[int]

# With no round trips to hold it back, a local stream would leave a background learner no time for its updates.
_LOCAL_STEP_SECONDS = 0.002


def check_batch(agent: HostedAgent, rows: int) -> None:
    if rows > agent.most_rows:
        raise LimitExceeded(f"{agent.name} takes at most {agent.most_rows:,} observations or environments at once")


def check_log(agent: HostedAgent, steps: int) -> None:
    replay_size = agent.spec.settings.get("replay_size")
    if steps > (room := replay_size or limits.TABLE_LOG_STEPS):
        advice = f"create it with the setting replay_size={steps} or more" if replay_size else "give it in parts"
        raise LimitExceeded(f"the log has {steps:,} steps, and {agent.name} holds {room:,}; {advice}")


def _picked(arrays: Observations, rows: Rows) -> Observations:
    return arrays if len(rows) == len(arrays[0]) else [array.take(rows, 0) for array in arrays]


@dataclass(slots=True)
class Question:
    """Rows of a step that need actions from one set of weights."""

    session: "Session"
    step: Step
    actor: Actor
    rows: Rows
    reply: Reply = field(init=False)


class Session(ABC):
    """An embedded client's channel, and the state behind a daemon's Interact stream."""

    info: AgentInfo
    local_steps = 0

    def __init__(self, agent: HostedAgent, request: Open, release: Callable[[], None]) -> None:
        """`release` runs once, on `close` or when the session is forgotten."""
        self.agent, self.request = agent, request
        self._uploading = request.mode in (Mode.UPLOAD, Mode.LOG, Mode.LOCAL)
        self.lanes = Lanes(request.lanes, agent.actions, self._uploading)
        self._release = weakref.finalize(self, release)

    def close(self) -> None:
        self._release()

    def exchange(self, step: Step, meanwhile: Callable[[Reply], None] | None = None) -> Reply:
        questions = self.take(step)
        for question in questions:
            _answer([question])
        try:
            reply = _assemble(self, questions)
            if meanwhile:
                meanwhile(reply)
        finally:
            self.finish_step()
        return reply

    def take(self, step: Step) -> list[Question]:
        """Takes in the whole step, or refuses it and changes nothing."""
        if not self._release.alive:
            raise WrongState("the stream is closed")
        carries_on = self.lanes.take(step)
        try:
            return self._accept(step, carries_on) if step.lanes else []
        except Exception as error:
            self.lanes.abandon(step)
            raise typed(error)  # noqa: B904 (`typed` sets the cause)

    @abstractmethod
    def row_cost(self, step: Step) -> float:
        """The multiplications that a row takes; infinite if this step might wait for a lock or the disk."""

    @abstractmethod
    def answered(self, question: Question) -> None:
        """Learns of the actions in the question's reply."""

    def finish_step(self) -> None:  # noqa: B027 (few sessions have any)
        """Does the work that need not hold up the reply."""

    @abstractmethod
    def _accept(self, step: Step, carries_on: bool) -> list[Question]: ...


class EvaluationSession(Session):
    """Greedy episodes, each played to its end by the weights that it began with."""

    def __init__(
        self, agent: HostedAgent, selector: Selector, request: Open, release: Callable[[], None], journal: Journal
    ) -> None:
        self._recorder = recorder = JournalWriter(journal, agent)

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

    def row_cost(self, step: Step) -> float:
        return np.inf if START in step.events and not self._held else self._cost

    def answered(self, question: Question) -> None:
        self._recorder.chose(question.step, question.rows, question.reply.actions)

    def _accept(self, step: Step, carries_on: bool) -> list[Question]:
        current, policies = self._held, self._policies
        if not current:
            player = self.agent.player(self._selector) if not carries_on and START in step.events else None
            self._recorder.saw(step, player)
            current = player.policy if player else None
        if carries_on and len(playing := set(map(policies.__getitem__, step.lanes))) == 1:
            return [Question(self, step, playing.pop(), range(len(step.lanes)))]
        asked: dict[Policy, list[int]] = defaultdict(list)
        for row, (lane, event) in enumerate(zip(step.lanes, step.events, strict=True)):
            if event == START and current:
                policies[lane] = current
            if event <= STEP:
                asked[policies[lane]].append(row)
            else:
                del policies[lane]
        return [Question(self, step, policy, rows) for policy, rows in asked.items()]

    def close(self) -> None:
        super().close()
        self._held, self._policies = None, {}


@dataclass(slots=True)
class _Episode:
    total_reward: float = 0.0
    is_own: bool = True
    trail: Trail = field(default_factory=Trail)


class LearningSession(Session):
    """Episodes that feed the agent's learner."""

    def __init__(self, agent: HostedAgent, request: Open, release: Callable[[], None]) -> None:
        owner = object()

        def end() -> None:
            agent.end_learning(owner)
            release()

        super().__init__(agent, request, end)
        training = agent.begin_learning(owner)
        self._training: Training | None = training
        self._cost = training.learner.policy.cost
        self._episodes: dict[int, _Episode] = {}
        # Each lane's last observation, and the action that it was given.
        parts = [*agent.layout.parts, agent.actions.part]
        *self._observations, self._actions = (np.zeros((request.lanes, *part.shape), part.dtype) for part in parts)
        self._asking_lanes = np.empty(0, np.intp)
        self.info = agent.info("latest")
        self.local_steps = training.local_steps(request.local_id)

    def row_cost(self, step: Step) -> float:
        at_once = self.request.mode is Mode.LEARN and self._training and self._training.answers_at_once()
        return self._cost if at_once else np.inf

    def answered(self, question: Question) -> None:
        self._actions[self._asking_lanes] = question.reply.actions

    def finish_step(self) -> None:
        if training := self._training:
            training.finish_step()

    def close(self) -> None:
        super().close()
        self._training = None

    def _accept(self, step: Step, carries_on: bool) -> list[Question]:
        training, episodes = self._training, self._episodes
        if training is None:
            raise WrongState("the stream is closed")
        stepped, trails, returns, asking = [], [], [], []
        lanes, ended, has_others = np.array(step.lanes, np.intp), 0, False
        overruled, is_local = self._overruled(step, lanes), self.request.mode is Mode.LOCAL
        for row, lane in enumerate(step.lanes):
            if (event := step.events[row]) == START:
                episodes[lane] = _Episode(is_own=not (is_local and overruled and overruled[row]))
            else:
                episode = episodes[lane]
                stepped.append(row)
                trails.append(episode.trail)
                episode.total_reward += step.rewards[row]
                if overruled and overruled[row]:
                    episode.is_own, has_others = False, True
            if event <= STEP:
                asking.append(row)
            else:
                ended += 1
                if (episode := episodes.pop(lane)).is_own:
                    returns.append(episode.total_reward)

        acts = bool(asking) and not self._uploading
        before = self._swap_observations(step, lanes)
        if stepped:
            actions = self._actions.take(lanes, 0) if step.taken_actions is None else step.taken_actions
            terminated = np.array(step.events) == TERMINATED if ended else np.zeros(len(lanes), bool)
            actions, rewards, terminated = _picked([actions, np.array(step.rewards), terminated], stepped)
            masks = None if step.masks is None else step.masks[stepped]
            before, after = _picked(before, stepped), _picked(step.observations, stepped)
            others = overruled and [overruled[row] for row in stepped]
            transitions = Transitions(before, actions, rewards, after, terminated, masks, trails, others)
            outcomes = Outcomes(ended, returns, has_others)
            if self.request.mode is Mode.LOG:
                training.keep(transitions, outcomes)
            elif is_local:
                outcomes = outcomes._replace(local=(self.request.local_id, self.local_steps))
                training.feed(transitions, outcomes, wait=_LOCAL_STEP_SECONDS * len(stepped), acts_next=False)
                self.local_steps += len(stepped)
            else:
                training.feed(transitions, outcomes, wait=np.inf if self._uploading else 0, acts_next=acts)
        self._asking_lanes = lanes[asking] if ended else lanes
        return [Question(self, step, training, asking)] if acts else []

    def _overruled(self, step: Step, lanes: np.ndarray) -> list[bool] | None:
        """For each row, whether the action that was taken is not the agent's."""
        if step.taken_actions is None:
            return None
        if self.request.mode is Mode.LOCAL:
            return np.isin(np.arange(len(lanes)), step.foreign_rows).tolist()
        differs = step.taken_actions != self._actions.take(lanes, 0)
        return (differs.reshape(len(lanes), -1).any(1) | self._uploading).tolist()

    def _swap_observations(self, step: Step, lanes: np.ndarray) -> Observations:
        """Keeps each lane's newest observation, and returns the one that came before each row's."""
        before = []
        for kept, new in zip(self._observations, step.observations, strict=True):
            before.append(kept.take(lanes, 0))
            kept[lanes] = new
        if self._uploading:
            # Only here can a row carry on from an earlier one of the same step.
            last_rows: dict[int, int] = {}
            earlier = np.empty(len(lanes), np.intp)
            for row, lane in enumerate(step.lanes):
                earlier[row], last_rows[lane] = last_rows.get(lane, -1), row
            carried = np.flatnonzero(earlier >= 0)
            for old, new in zip(before, step.observations, strict=True):
                old[carried] = new[earlier[carried]]
        return before


def exchange_together(steps: Sequence[tuple[Session, Step]]) -> tuple[list[Reply | AgentError], list[int]]:
    """Answers several sessions of one agent, with one forward pass for each set of weights.

    Returns each session's reply or error, and the size of each pass.
    """
    failures: dict[Session, AgentError] = {}
    asked: dict[Session, list[Question]] = {}
    groups: dict[Actor, list[Question]] = defaultdict(list)
    for session, step in steps:
        try:
            asked[session] = questions = session.take(step)
        except AgentError as error:
            failures[session] = error
        else:
            for question in questions:
                groups[question.actor].append(question)
    sizes = []
    for group in groups.values():
        try:
            sizes.append(_answer(group))
        except AgentError as error:
            failures.update((question.session, error) for question in group)
    return [failures.get(session) or _assemble(session, asked[session]) for session, _ in steps], sizes


def _answer(group: list[Question]) -> int:
    """Gives each of the questions to one actor its reply, from one pass. Returns the size of that pass."""
    try:
        actions, appraisal = _ask(group[0].actor, group)
        start = 0
        for question in group:
            own = slice(start, start := start + len(question.rows))
            question.reply = _reply(question.session.request, actions, appraisal, own)
            question.session.answered(question)
        return start
    except Exception as error:
        for question in group:
            question.session.lanes.abandon(question.step)
        raise typed(error)  # noqa: B904 (`typed` sets the cause)


def _ask(actor: Actor, group: list[Question]) -> tuple[np.ndarray, Appraisal | None]:
    picked, masks = [], None
    with_masks = with_values = with_estimators = False
    for question in group:
        picked.append(_picked(question.step.observations, question.rows))
        request = question.session.request
        with_masks = with_masks or question.step.masks is not None
        with_values, with_estimators = with_values or request.with_values, with_estimators or request.with_estimators
    observations = picked[0] if len(group) == 1 else [np.concatenate(part) for part in zip(*picked, strict=True)]
    if with_masks:
        choices = group[0].session.agent.actions.choices
        masks = np.concatenate(
            [np.ones((len(q.rows), choices), bool) if q.step.masks is None else q.step.masks[q.rows] for q in group]
        )
    actions = actor.act(observations, masks)
    if not (with_values and isinstance(actor, Policy)):
        return actions, None
    if with_estimators:
        return actions, actor.appraise(observations, actions, masks)
    return actions, Appraisal(actor.values(observations, actions))


def _reply(request: Open, actions: np.ndarray, appraisal: Appraisal | None, rows: slice) -> Reply:
    """One session's rows of a pass, with as much as it asked for."""
    if appraisal is None or not request.with_values:
        return Reply(actions[rows])
    values, estimators, gaps = appraisal
    if not request.with_estimators:
        return Reply(actions[rows], values[rows])
    own = estimators and {name: column[rows] for name, column in estimators.items()}
    return Reply(actions[rows], values[rows], own, None if gaps is None else gaps[rows])


def _assemble(session: Session, questions: list[Question]) -> Reply:
    """Puts the replies of several sets of weights back in the order of the rows."""
    if len(questions) == 1:
        return questions[0].reply
    with_values, part = session.request.with_values, session.agent.actions.part
    if not questions:
        return Reply(np.empty((0, *part.shape), part.dtype), np.empty(0, np.float32) if with_values else None)
    order = np.argsort([row for question in questions for row in question.rows])
    actions = np.concatenate([question.reply.actions for question in questions])[order]
    values = [question.reply.values for question in questions if question.reply.values is not None]
    return Reply(actions, np.concatenate(values)[order] if values else None)
