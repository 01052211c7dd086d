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
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from agentd.durable import sync
from agentd.hosting import files, formats, migrations, references
from agentd.hosting.catalogue import Catalogue
from agentd.hosting.formats import Checkpoint, Definition, Document, Publications, Version
from agentd.learners.base import Saved
from agentd_client.errors import AgentError, AlreadyExists, Busy, Damaged, InvalidInput, NotFound, WrongState
from agentd_client.records import AgentSpec

log = logging.getLogger(__name__)

Parsed = TypeVar("Parsed", bound=Document)

POLICY, LEARNER = "policy.safetensors", "learner.safetensors"
# Long enough for a writer whose last stream has just closed to save and let go.
_WRITER_WAIT = 3.0
# File times tick coarsely: a folder this fresh might change again without its time changing.
_SETTLED_NS = 50_000_000


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        if any(path.is_file() for path in (self.root, *self.root.parents)):
            raise InvalidInput(f"the store {self.root} is not a folder")
        self._agents = self.root / "agents"

    def names(self) -> list[str]:
        folders = self._agents.iterdir() if self._agents.is_dir() else ()
        return sorted(path.name for path in folders if references.NAME.fullmatch(path.name) and path.is_dir())

    def stamp(self, name: str) -> tuple[int, int] | None:
        """Changes whenever the catalogue does. None means that it cannot tell."""
        try:
            status = os.stat(f"{self._agents}/{name}")  # noqa: PTH116 (on every `act`, and pathlib is slow)
        except FileNotFoundError:
            return None
        settled = abs(time.time_ns() - status.st_ctime_ns) > _SETTLED_NS
        return (status.st_ino, status.st_ctime_ns) if settled else None

    def catalogue(self, name: str, known: Catalogue | None = None) -> Catalogue:
        """Reads only what `known` lacks: definitions and versions never change."""
        folder = self._agents / name
        try:
            definition = self._read(folder / "agent.json", Definition)
            known = known if known and known.id == definition.id else None
            publications = folder / "published.json"
            history = self._read(publications, Publications).history if publications.exists() else []
            numbers = sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())
        except FileNotFoundError:
            raise NotFound(f"there is no agent {name!r}; `agentd list` shows the agents") from None
        versions = {}
        for number in numbers:
            try:
                cached = known and known.versions.get(number)
                versions[number] = cached or self._read(self._version(name, number) / "version.json", Version)
            except FileNotFoundError:
                continue  # pruned just now
        try:
            spec = known.spec if known else formats.spec_from_json(definition.spec, definition.format)
        except (ValueError, AgentError) as error:
            raise self._damaged(folder / "agent.json", error) from None
        if not versions:
            raise self._damaged(folder, "it holds no version")
        return Catalogue(name, definition.id, spec, versions, history)

    def verify(self, catalogue: Catalogue, number: int, file: str, *, size_only: bool = False) -> Path:
        path, expected = (
            self._version(catalogue.name, number) / file,
            catalogue.versions[number].files.get(file),
        )
        try:
            whole = expected and path.stat().st_size == expected.size
            if whole and (size_only or files.fingerprint(path) == expected):
                return path
        except FileNotFoundError:
            if not path.parent.exists():
                raise NotFound(f"{catalogue.name}@{number} has been deleted") from None
        raise self._damaged(path, "it is missing, cut short or altered")

    @contextmanager
    def policy(self, catalogue: Catalogue, number: int) -> Iterator[Saved]:
        version = catalogue.versions[number]
        with files.open_arrays(self.verify(catalogue, number, POLICY)) as saved:
            yield migrations.policy(saved, catalogue.spec, version.stats.steps) if version.format == 1 else saved

    @contextmanager
    def learner(self, catalogue: Catalogue, number: int) -> Iterator[tuple[Saved, dict[str, Any]]]:
        """What `Learner.restore` takes."""
        version = catalogue.versions[number]
        with files.open_arrays(self.verify(catalogue, number, LEARNER)) as saved:
            state = saved, version.learner or {}
            yield migrations.learner(*state, catalogue.spec) if version.format == 1 else state

    def has_learner(self, catalogue: Catalogue, number: int) -> bool:
        """Only the newest version does, unless someone removed newer ones by hand."""
        dropped = (self._version(catalogue.name, number) / f"{LEARNER}.dropped").exists()
        return catalogue.versions[number].learner is not None and not dropped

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

    def add_version(self, catalogue: Catalogue, checkpoint: Checkpoint, score: float | None, kept: bool) -> int:
        """Needs the writer's lock. The new version is durable before anything older goes."""
        name, number = catalogue.name, catalogue.newest + 1
        with self._scratch(name) as folder:
            _write_version(folder, checkpoint, score, kept)
            files.move(folder, self._version(name, number))
        try:
            self._prune(catalogue)
        except OSError as error:
            # The save itself has succeeded, and the next one prunes what this left.
            log.warning("pruning failed", extra={"agent": name, "reason": error.strerror})
        return number

    def _prune(self, catalogue: Catalogue) -> None:
        """`catalogue` is from before the newest version was added."""
        name = catalogue.name
        with self._scratch(name) as trash, self._editing():
            for older in catalogue.versions:
                learner = self._version(name, older) / LEARNER
                if learner.exists():
                    files.write_text(learner.with_name(f"{LEARNER}.dropped"), "")
                    learner.rename(trash / f"learner-{older}")
            for older in self.catalogue(name, catalogue).prunable():
                self._version(name, older).rename(trash / str(older))

    def publish(self, name: str, change: Callable[[Catalogue], list[int]]) -> None:
        with self._editing():
            draft = self.root / "locks" / "published.draft"
            files.write_document(draft, Publications(history=change(self.catalogue(name))))
            files.move(draft, self._agents / name / "published.json")

    def delete_version(self, name: str, selector: references.Selector) -> None:
        with self._scratch(name) as trash, self._editing():
            catalogue = self.catalogue(name)
            number = catalogue.resolve(selector)
            if number in (catalogue.newest, catalogue.published):
                role = "newest version, which a resume needs" if number == catalogue.newest else "published version"
                raise WrongState(f"{name}@{number} is the {role}; it can go only with the whole agent")
            files.move(self._version(name, number), trash / "version")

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

    def _version(self, name: str, number: int) -> Path:
        return self._agents / name / f"{number:06d}"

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

    def _read(self, path: Path, kind: type[Parsed]) -> Parsed:
        try:
            return kind.read(path.read_bytes())
        except FileNotFoundError:
            if not path.parent.exists():
                raise
            raise self._damaged(path, "it is missing") from None
        except (ValueError, OSError) as error:
            raise self._damaged(path, getattr(error, "strerror", error)) from None

    def _damaged(self, path: Path, reason: object) -> Damaged:
        return Damaged(f"cannot read {path.relative_to(self.root)} in the store: {reason}")


def _write_version(folder: Path, checkpoint: Checkpoint, score: float | None, kept: bool) -> None:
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
