"""One agent's stored versions, and what a reference means among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from agentd.store.formats import Definition, Version
from agentd.store.references import Selector
from agentd_client.errors import Damaged, NotFound, WrongState
from agentd_client.records import AgentSpec, Stats, VersionInfo

KEPT_AUTOMATIC_SAVES = 5
KEPT_PUBLICATIONS = 20

History = list[int | None]
Stamp = tuple[int, int] | None
"""Changes whenever a file or a folder does. None means that it cannot tell."""


@dataclass(frozen=True)
class Catalogue:
    name: str
    definition: Definition
    spec: AgentSpec
    versions: dict[int, Version]
    damaged: dict[int, str]
    """The versions whose records cannot be read, and why."""
    publications: History
    publications_damage: str
    stamps: dict[int | str, Stamp]
    """As they were when read: of each version's record by its number, and of other paths by their names."""

    @cached_property
    def numbers(self) -> list[int]:
        return sorted([*self.versions, *self.damaged])

    @property
    def newest(self) -> int:
        return self.numbers[-1]

    @property
    def next_number(self) -> int:
        """Past any publication that was removed by hand, or new weights would be served in its place."""
        return max([self.newest, *filter(None, self.publications)]) + 1

    @property
    def published(self) -> int | None:
        return self.publications[-1] if self.publications else None

    @cached_property
    def best(self) -> int | None:
        """The highest score or, when no version has one, the highest recent training return."""
        versions = self.versions.items()
        if scores := [(version.score, number) for number, version in versions if version.score is not None]:
            return max(scores)[1]
        # Before the first update, actions are random. A return repeats until another episode ends, so the first wins.
        returns = [
            (version.stats.updates > 0, version.stats.recent_return, -number)
            for number, version in versions
            if version.stats.recent_return is not None
        ]
        return -max(returns)[2] if returns else None

    def meaning(self, selector: Selector) -> int | None:
        """The number that a selector stands for, whether or not there is such a version."""
        if isinstance(selector, int):
            return selector
        return self.best if selector == "best" else self.newest if self.follows_learner(selector) else self.published

    def resolve(self, selector: Selector) -> int:
        """A version whose record can be read."""
        number = self.meaning(selector)
        if number in self.versions:
            return number
        if number in self.damaged:
            raise Damaged(self.damaged[number])
        if selector == "served":
            reason = self.publications_damage or f"{self.name}@{number} was published, and is gone"
            raise Damaged(f"{reason}; publish a version again")
        if number is None:
            raise NotFound(f"{self.name} has no best version yet: none has a score, or has played an episode itself")
        recent = ", ".join(map(str, self.numbers[-10:]))
        raise NotFound(f"{self.name} has no version {number}; its newest are {recent}")

    def follows_learner(self, selector: Selector) -> bool:
        return selector == "latest" or (
            selector == "served" and self.published is None and not self.publications_damage
        )

    def listing(self) -> list[VersionInfo]:
        return [
            self.versions[number].info(number)
            if number in self.versions
            else VersionInfo(number, 0.0, False, None, Stats(), self.damaged[number])
            for number in self.numbers
        ]

    def after_publishing(self, number: int | None) -> History:
        return self.publications if number == self.published else [*self.publications, number][-KEPT_PUBLICATIONS:]

    def after_rolling_back(self, can_serve: Callable[[int], bool]) -> History:
        earlier = self.publications[:-1]
        while earlier and earlier[-1] is not None and not can_serve(earlier[-1]):
            earlier.pop()
        if not earlier:
            raise WrongState(f"{self.name} has no earlier publication to roll back to; publish the version you want")
        return earlier

    def prunable(self) -> list[int]:
        automatic = sorted([number for number, version in self.versions.items() if not version.kept])
        older = automatic[:-KEPT_AUTOMATIC_SAVES]
        if not older or self.publications_damage:
            return []
        return [number for number in older if number != self.best and number not in self.publications]
