"""The thread that takes a local stream's steps to the learner, once each, and brings back its weights."""

import atexit
import contextlib
import logging
import math
import secrets
import threading
import time
from collections import deque

from agentd_client import uploads
from agentd_client.errors import TimedOut, Unreachable, WrongState
from agentd_client.layout import ActionLayout, Layout
from agentd_client.local.batches import Batch, Batcher
from agentd_client.local.model import Model
from agentd_client.records import Mode, Open, Step
from agentd_client.transport import HostChannel, Transport

log = logging.getLogger("agentd_client")

CHECK_SECONDS = 0.25
"""How long steps gather for a batch, and a stream waits before it asks whether the host is there at all."""
# docs/python.md states these. The lag is two batches: one is learned while the next is played.
_BATCH_ROWS, _BACKLOG_ROWS, _BACKLOG_BYTES = 32, 100_000, 256 * 2**20

_running: dict["Sender", Transport] = {}


def close_senders(transport: Transport) -> None:
    for sender, own in _running.copy().items():
        if own is transport:
            sender.close()


class Sender:
    def __init__(self, transport: Transport, reference: str, lanes: int) -> None:
        self._transport = transport
        self._request = Open(reference, Mode.LOCAL, lanes, local_id=1 + secrets.randbits(63))
        self._channel: HostChannel | None = transport.open(self._request)
        self.info = self._channel.info
        layout, actions = Layout(self.info.spec.observation_space), ActionLayout(self.info.spec.action_space)
        self._actions = actions
        try:
            self.model = self._fetch("")
        except BaseException:
            self._hang_up()
            raise
        self.lost_steps = self._reported = 0
        self._size = min(max(_BATCH_ROWS, lanes), uploads.most_rows(layout, actions))
        self._most_rows = min(_BACKLOG_ROWS, _BACKLOG_BYTES // uploads.row_bytes(layout, actions))
        self._batcher = Batcher(lanes, layout, actions)
        self._batches: deque[Batch] = deque()
        """The first may be on its way."""
        self._unanswered_rows = self._held_steps = 0
        self._follows: int | None = 0
        """The number of the batch that the host can take without a resumption."""
        self._room: float = 2 * self._size
        """The rows that may be played before the next answer."""
        self._failure: Exception | None = None
        self._is_finishing = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="agentd-local-steps", daemon=True)
        _running[self] = transport
        atexit.register(self.close)
        self._thread.start()

    def add(self, step: Step) -> None:
        """Waits while the stream is too far ahead of a host that is there."""
        rows = len(step.lanes)
        with self._changed:
            if self._failure or self._is_finishing:
                raise (self._failure or WrongState("the stream is closed")).with_traceback(None)
            if 0 < self._batcher.rows > self._size - rows:
                self._seal()
            self._batcher.add(step)
            self._unanswered_rows += rows
            self._room -= rows
            if self._batcher.rows >= self._size:
                self._seal()
        while self._room < 0:
            with self._changed:
                if self._changed.wait_for(lambda: self._room >= 0, CHECK_SECONDS):
                    break
            if not self._transport.is_answering():
                self._stop_waiting()

    def finish(self) -> None:
        """Lets the thread end once it has sent what is left."""
        with self._changed:
            self._is_finishing = True
            self._changed.notify_all()

    def close(self) -> None:
        self.finish()
        self._thread.join()

    def _stop_waiting(self) -> None:
        with self._changed:
            self._room = math.inf
            self._changed.notify_all()

    def _seal(self) -> None:
        self._batches.append(self._batcher.seal())
        while self._unanswered_rows > self._most_rows and len(self._batches) > 2:
            self._unanswered_rows -= self._batches[1].rows
            self.lost_steps += self._batches[1].transitions
            del self._batches[1]
        self._changed.notify_all()

    def _work(self) -> None:
        try:
            while self._send_next():
                pass
        except Exception as error:
            with self._changed:
                self._failure = error
                self.lost_steps += sum(batch.transitions for batch in (*self._batches, self._batcher.seal()))
                self._batches.clear()
            self._report(str(error))
            if isinstance(error, Unreachable | TimedOut):
                log.warning("%s is out of reach; after a crash, it resumes from its last save", self.info.name)
        finally:
            self._stop_waiting()
            self._hang_up()
            atexit.unregister(self.close)
            del _running[self]

    def _send_next(self) -> bool:
        """Returns whether more may come."""
        with self._changed:
            self._changed.wait_for(lambda: self._batches or self._is_finishing, CHECK_SECONDS)
            # The last batch goes even if it is empty, which brings to light any crash since the one before.
            is_last = self._is_finishing and not self._batches
            if is_last or (self._batcher.rows and not self._batches):
                self._seal()
            if not self._batches:
                return True
            batch = self._batches[0]
        self._deliver(batch)
        self._report("the host was away, or went back to its last save")
        return not is_last

    def _deliver(self, batch: Batch) -> None:
        held_after = None
        while True:
            was_open = self._channel is not None
            try:
                channel = self._channel or self._reopen()
                # Only this batch can have raised the count since the last answer.
                if self._held_steps != held_after:
                    held_after = self._held_steps + batch.transitions
                    if batch.number != self._follows:
                        channel.exchange(batch.resumption)
                    channel.exchange(batch.step)
                    self._held_steps, self._follows = held_after, batch.number + 1
                break
            except (Unreachable, TimedOut):
                self._stop_waiting()
                self._hang_up()
                if self._is_finishing and not was_open:
                    raise
                time.sleep(0.05)
        with self._changed:
            self._unanswered_rows -= self._batches.popleft().rows
        if not self._is_finishing:
            with contextlib.suppress(Unreachable, TimedOut):
                self.model = self._fetch(self.model.tag)
        with self._changed:
            # After an absence, the stream plays on at half the learner's pace until the backlog has gone.
            self._room = max(2 * self._size - self._unanswered_rows, batch.rows // 2)
            self._changed.notify_all()

    def _reopen(self) -> HostChannel:
        self._channel = channel = self._transport.open(self._request)
        self.model = self._fetch(self.model.tag)  # refused if another agent has taken the name
        with self._changed:
            self.lost_steps += max(0, self._held_steps - channel.local_steps)
        self._held_steps, self._follows = channel.local_steps, None
        return channel

    def _fetch(self, tag: str) -> Model:
        return Model(self._transport.local_policy(self._request.agent, True, tag), self._actions)

    def _hang_up(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _report(self, cause: str) -> None:
        if lost := self.lost_steps - self._reported:
            self._reported += lost
            log.warning("%s has lost %s steps of a local stream: %s", self._request.agent, f"{lost:,}", cause)
