"""Named agents with numbered versions, in a folder that several processes may share.

    agents/NAME/agent.json, published.json
    agents/NAME/000003/version.json, policy.safetensors, learner.safetensors

Everything is written under scratch/NAME and enters or leaves agents/ by one rename, so a reader, or a
crash, meets only whole versions.
"""

import logging
import os
import shutil
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from agentd.common.durable import sync
from agentd.store import files, formats
from agentd.store.catalogue import KEPT_AUTOMATIC_SAVES, Catalogue, History
from agentd.store.formats import Checkpoint, Definition, Publications, Version
from agentd.store.reading import LEARNER, POLICY, PUBLICATIONS, StoreReader
from agentd.store.references import Selector
from agentd_client.errors import AgentError, AlreadyExists, Busy, WrongState
from agentd_client.records import AgentSpec

log = logging.getLogger(__name__)

# Long enough for a writer whose last stream has just closed to save and let go.
_WRITER_WAIT = 3.0


class Store(StoreReader):
    def lock_writer(self, name: str) -> BaseFileLock:
        """The right to add versions. The system releases it if this process dies."""
        lock, holder = self._lock(f"{name}.lock"), self.root / "locks" / f"{name}.holder"
        try:
            lock.acquire(timeout=_WRITER_WAIT)
        except Timeout:
            who = holder.read_text(encoding="utf-8") if holder.exists() else "another process"
            raise Busy(f"{name} is being trained by {who}; stop that first, or train through it") from None
        try:
            shutil.rmtree(self.root / "scratch" / name, ignore_errors=True)
            program = Path(sys.argv[0]).name or "python"
            files.write_text(holder, f"{program} (pid {os.getpid()} on {socket.gethostname()})")
        except OSError:
            pass  # a full disk must not stand in the way of deleting an agent
        return lock

    def create(self, name: str, spec: AgentSpec, checkpoint: Checkpoint, *, kept: bool) -> None:
        self._check_absent(name)
        with self._as_writer(name):
            self._check_absent(name)
            with self._scratch(name) as folder:
                definition = Definition(id=uuid.uuid4().hex, spec=formats.spec_to_json(spec))
                files.write_document(folder / "agent.json", definition)
                first = files.private_folder(folder / self._version(name, 0).name)
                _write_version(first, checkpoint, None, kept)
                files.move(folder, files.private_folder(self._agents) / name)
            sync(self.root)

    def add_version(
        self, catalogue: Catalogue, checkpoint: Checkpoint, score: float | None, kept: bool
    ) -> tuple[int, Version]:
        """Needs the writer's lock. The new version is durable before anything older goes."""
        name, number = catalogue.name, catalogue.next_number
        with self._scratch(name) as folder:
            version = _write_version(folder, checkpoint, score, kept)
            files.move(folder, self._version(name, number))
        try:
            self._prune(catalogue, kept)
        except (OSError, AgentError) as error:
            # The save itself has succeeded, and the next one prunes what this left.
            log.warning("pruning failed", extra={"agent": name, "reason": getattr(error, "strerror", str(error))})
        return number, version

    def _prune(self, before: Catalogue, kept: bool) -> None:
        """`before` is from before the newest version was added, and `kept` is that version's."""
        name = before.name
        with self._scratch(name) as trash, self._editing():
            learners = (self._version(name, older) / LEARNER for older in reversed(before.numbers))
            # Oldest first, so that those that a crash leaves are still next to the newest.
            for learner in reversed(list(takewhile(Path.exists, learners))):
                files.write_text(learner.with_name(f"{LEARNER}.dropped"), "")
                learner.rename(trash / f"learner-{learner.parent.name}")
            automatic = [number for number, version in before.versions.items() if not version.kept]
            if len(automatic) + (not kept) > KEPT_AUTOMATIC_SAVES:
                for older in self._scan(name, before, automatic).prunable():
                    self._version(name, older).rename(trash / str(older))

    def publish(self, name: str, selector: Selector) -> None:
        with self._editing():
            catalogue = self.catalogue(name)
            number = None if selector == "latest" else catalogue.resolve(selector)
            if number is not None:
                self.verify(catalogue, number, POLICY)
            self._write_publications(name, catalogue.after_publishing(number))

    def roll_back(self, name: str) -> None:
        with self._editing():
            self._roll_back(self.catalogue(name))

    def delete_version(self, name: str, selector: Selector) -> None:
        with self._scratch(name) as trash, self._editing():
            catalogue = self.catalogue(name)
            number = catalogue.meaning(selector)
            if number not in catalogue.damaged:
                number = catalogue.resolve(selector)
            if catalogue.numbers == [number]:
                raise WrongState(f"{name}@{number} is the only version; it can go only with the whole agent")
            is_needed = number in (catalogue.newest, catalogue.published)
            if is_needed and not self.damage(catalogue, number, read=(POLICY, LEARNER)):
                role = "newest version, which a resume needs" if number == catalogue.newest else "published version"
                raise WrongState(f"{name}@{number} is the {role}; it can go only with the whole agent")
            if number == catalogue.published:
                # With no earlier publication, NAME refuses to act: it must not serve weights that nobody chose.
                with suppress(WrongState):
                    self._roll_back(catalogue)
            files.move(self._version(name, number), trash / "version")

    def _roll_back(self, catalogue: Catalogue) -> None:
        self._write_publications(catalogue.name, catalogue.after_rolling_back(partial(self._can_serve, catalogue)))

    def _can_serve(self, catalogue: Catalogue, number: int) -> bool:
        try:
            return bool(self.verify(catalogue, number, POLICY))
        except AgentError:
            return False

    def _write_publications(self, name: str, history: History) -> None:
        draft = self.root / "locks" / "published.draft"
        files.write_document(draft, Publications(history=history))
        files.move(draft, self._agents / name / PUBLICATIONS)

    def delete(self, name: str) -> None:
        """Writes no data, so that it works on a full disk."""
        with self._as_writer(name):
            trash = files.private_folder(self.root / "scratch") / name
            with self._editing():
                files.move(self._agents / name, trash)
            shutil.rmtree(trash)
            for suffix in ("holder", "lock"):
                (self.root / "locks" / f"{name}.{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _as_writer(self, name: str) -> Iterator[None]:
        lock = self.lock_writer(name)
        try:
            yield
        finally:
            lock.release()

    def _check_absent(self, name: str) -> None:
        if (self._agents / name).exists():
            raise AlreadyExists(f"an agent named {name!r} exists; choose another name, or delete it")

    def _lock(self, file: str) -> BaseFileLock:
        folder = files.private_folder(files.private_folder(self.root) / "locks")
        return FileLock(folder / file, mode=0o600, thread_local=False)

    def _editing(self) -> BaseFileLock:
        """Held for the moment that it takes to prune, publish or delete, which must not cross."""
        return self._lock(".editing")

    @contextmanager
    def _scratch(self, name: str) -> Iterator[Path]:
        parent = files.private_folder(files.private_folder(self.root / "scratch") / name)
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _write_version(folder: Path, checkpoint: Checkpoint, score: float | None, kept: bool) -> Version:
    stored = {
        file: files.write_arrays(folder / file, formats.to_numpy(arrays))
        for file, arrays in ((POLICY, checkpoint.policy), (LEARNER, checkpoint.learner_arrays))
        if arrays is not None
    }
    version = Version(
        saved_at=time.time(),
        kept=kept,
        score=score,
        stats=checkpoint.stats,
        files=stored,
        learner=checkpoint.learner_values,
    )
    files.write_document(folder / "version.json", version)
    sync(folder)
    return version
