"""Reads a store, which other processes, and people, may change at any moment. It takes no lock."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentd.learners.base import Saved
from agentd.store import files, formats, migrations, references
from agentd.store.catalogue import Catalogue, Stamp
from agentd.store.formats import Definition, Document, NewerFormatError, Publications, Version
from agentd.store.references import Selector
from agentd.store.stamps import SETTLED_NS
from agentd_client.errors import AgentError, Damaged, InvalidInput, NotFound

POLICY, LEARNER, PUBLICATIONS = "policy.safetensors", "learner.safetensors", "published.json"
_FOLDER, _DEFINITION = "", "agent.json"


class Unsupported(Damaged):
    """A stored agent needs something that this agentd lacks. Its files may be whole."""


class StoreReader:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        if any(path.is_file() for path in (self.root, *self.root.parents)):
            raise InvalidInput(f"the store {self.root} is not a folder")
        self._agents = self.root / "agents"
        self._prefix = f"{self._agents}/"

    def names(self) -> list[str]:
        folders = self._agents.iterdir() if self._agents.is_dir() else ()
        return sorted(path.name for path in folders if references.NAME.fullmatch(path.name) and path.is_dir())

    def catalogue(self, name: str, known: Catalogue | None = None) -> Catalogue:
        """Checks every version, and reads those that `known` lacks or has in another state."""
        return self._scan(name, known, known.numbers if known else ())

    def still_holds(self, known: Catalogue) -> bool:
        """Whether the name is still that agent's."""
        try:
            path = self._agents / known.name / _DEFINITION
            return self._unchanged(known, [_DEFINITION]) or self._read(path, Definition) == known.definition
        except FileNotFoundError:
            return False

    def refreshed(self, known: Catalogue, selector: Selector) -> Catalogue:
        """Sure only of the numbers and of the version that `selector` means, so old versions cost next to nothing."""
        meant = known.meaning(selector)
        if self._unchanged(known, (_FOLDER, PUBLICATIONS, meant)):
            return known
        found = self._scan(known.name, known, {known.newest, meant, *known.damaged})
        # Numbers are used again only after the newest version has gone, and then any of them may have been.
        if found.versions.get(known.newest) != known.versions.get(known.newest):
            return self.catalogue(known.name, found)
        now_meant = found.meaning(selector)
        is_checked = now_meant == meant or now_meant not in known.stamps
        return found if is_checked else self._scan(known.name, found, [now_meant])

    def verify(self, catalogue: Catalogue, number: int, file: str, *, size_only: bool = False) -> Path:
        path = self._version(catalogue.name, number) / file
        expected = catalogue.versions[catalogue.resolve(number)].files.get(file)
        try:
            whole = expected and path.stat().st_size == expected.size
            if whole and (size_only or files.fingerprint(path) == expected):
                return path
        except OSError as error:
            if not path.parent.exists():
                raise NotFound(f"{catalogue.name}@{number} has been deleted") from None
            raise self._damaged(path, error.strerror) from None
        raise self._damaged(path, "it is cut short or altered")

    def damage(self, catalogue: Catalogue, number: int, read: Iterable[str]) -> str:
        """What is wrong with a version, if anything. Files that are not in `read` are checked only by their size."""
        try:
            self.verify(catalogue, number, POLICY, size_only=POLICY not in read)
            if number == catalogue.newest and self.has_learner(catalogue, number):
                self.verify(catalogue, number, LEARNER, size_only=LEARNER not in read)
        except NotFound:
            pass  # pruned just now
        except Damaged as error:
            # A save in another process drops the replay of the version before it.
            is_dropped = LEARNER in str(error) and not self.has_learner(catalogue, number)
            return "" if is_dropped else str(error)
        return ""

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
        """Only the newest version does, unless newer ones were removed."""
        dropped = (self._version(catalogue.name, number) / f"{LEARNER}.dropped").exists()
        return catalogue.versions[number].learner is not None and not dropped

    def _scan(self, name: str, known: Catalogue | None, doubted: Iterable[int | None]) -> Catalogue:
        """Of the versions in `known`, looks only at the `doubted`. Each stamp is taken before what it stands for."""
        folder = self._agents / name
        fresh = {part: self._stamp(name, part) for part in (_FOLDER, _DEFINITION, PUBLICATIONS)}
        try:
            definition = self._read(folder / _DEFINITION, Definition)
            numbers = set(map(int, filter(str.isdecimal, os.listdir(folder))))  # noqa: PTH208 (pathlib is slow)
        except FileNotFoundError:
            raise NotFound(f"there is no agent {name!r}; `agentd list` shows the agents") from None
        if known and known.definition == definition:
            spec, versions, damaged, stamps = (
                known.spec,
                known.versions.copy(),
                known.damaged.copy(),
                known.stamps.copy(),
            )
        else:
            try:
                spec = formats.spec_from_json(definition.spec, definition.format)
            except (ValueError, AgentError) as error:
                raise self._damaged(folder / _DEFINITION, error) from None
            versions, damaged, stamps = {}, {}, {}

        stale = {*numbers.symmetric_difference([*versions, *damaged]), *numbers.intersection(doubted)}
        for number in stale:
            stamp = self._stamp(name, number)
            if number in versions and stamp and stamp == stamps[number]:
                continue
            versions.pop(number, None)
            damaged.pop(number, None)
            stamps[number] = stamp
            try:
                versions[number] = self._read_version(name, number)
            except FileNotFoundError:
                del stamps[number]
            except Damaged as error:
                damaged[number] = str(error)
        if not (versions or damaged):
            raise self._damaged(folder, "it holds no version")

        history, history_damage = [], ""
        stamps.update(fresh.items())
        if (folder / PUBLICATIONS).exists():
            try:
                history = self._read(folder / PUBLICATIONS, Publications).history
            except Damaged as error:
                history_damage = str(error)
        else:
            del stamps[PUBLICATIONS]  # the folder's stamp tells when it comes
        return Catalogue(name, definition, spec, versions, damaged, history, history_damage, stamps)

    def _read_version(self, name: str, number: int) -> Version:
        version = self._read(self._version(name, number) / "version.json", Version)
        return version.model_copy(update={"stats": migrations.stats(version.stats)}) if version.format == 1 else version

    def _unchanged(self, known: Catalogue, parts: Iterable[int | str | None]) -> bool:
        for part in parts:
            if part in known.stamps and not ((stamp := known.stamps[part]) and stamp == self._stamp(known.name, part)):
                return False
        return True

    def _stamp(self, name: str, part: int | str) -> Stamp:
        file = part if isinstance(part, str) else f"{part:06d}/version.json"
        try:
            status = os.stat(f"{self._prefix}{name}/{file}")  # noqa: PTH116 (on every `act`, and pathlib is slow)
        except OSError:
            return None
        settled = abs(time.time_ns() - status.st_ctime_ns) > SETTLED_NS
        return (status.st_ino, status.st_ctime_ns) if settled else None

    def _version(self, name: str, number: int) -> Path:
        return self._agents / name / f"{number:06d}"

    def _read[Parsed: Document](self, path: Path, kind: type[Parsed]) -> Parsed:
        try:
            return kind.read(path.read_bytes())
        except FileNotFoundError:
            if not path.parent.exists():
                raise
            raise self._damaged(path, "it is missing") from None
        except (ValueError, OSError) as error:
            raise self._damaged(path, getattr(error, "strerror", error)) from None

    def _damaged(self, path: Path, reason: object) -> Damaged:
        kind = Unsupported if isinstance(reason, NewerFormatError) else Damaged
        return kind(f"cannot read {path.relative_to(self.root)} in the store: {reason}")
