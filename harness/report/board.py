"""A training run's curves as TensorBoard events."""

import time
from typing import Any

from agentd_client import Agent, InvalidInput, Stats
from harness.running.recording import COLUMNS, EVALUATIONS, PROGRESS, Recorder
from harness.running.training import Checkup, Watcher


class Board(Watcher):
    """Writes beside the recorder's files, so it must come after it among the watchers."""

    def __init__(self, recorder: Recorder) -> None:
        try:
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.event_file_writer import EventFileWriter
        except ImportError:
            raise InvalidInput("--tensorboard needs the tensorboard extra: pip install tensorboard") from None
        self._recorder, self._event, self._open = recorder, Event, EventFileWriter
        self._writer: Any = None

    def __exit__(self, *exception: object) -> None:
        if self._writer:
            self._writer.close()

    def begin(self, agent: Agent, steps: int, goal: int, envs: int) -> None:
        if self._recorder.is_writing:
            self._writer = self._open(str(self._recorder.folder.absolute()), flush_secs=5)
            # Tells TensorBoard to forget the later steps of a run that crashed.
            self._write(steps + 1, session_log={"status": "START"})

    def sampled(self, stats: Stats) -> None:
        self._write_scalars("training", PROGRESS, vars(stats))

    def evaluated(self, checkup: Checkup) -> None:
        self._write_scalars("evaluation", EVALUATIONS, vars(checkup))

    def _write_scalars(self, group: str, file: str, row: dict[str, Any]) -> None:
        names = [name for name in COLUMNS[file] if name not in ("steps", "version") and row[name] is not None]
        values = [{"tag": f"{group}/{name}", "simple_value": row[name]} for name in names]
        self._write(row["steps"], summary={"value": values})

    def _write(self, step: int, **content: Any) -> None:
        if self._writer:
            self._writer.add_event(self._event(wall_time=time.time(), step=step, **content))
