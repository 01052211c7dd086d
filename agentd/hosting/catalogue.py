"""One agent's stored versions, and what a reference means among them."""

from dataclasses import dataclass
from functools import cached_property

from agentd.hosting.formats import Version
from agentd.hosting.references import Selector
from agentd_client.errors import NotFound, WrongState
from agentd_client.records import AgentSpec

KEPT_AUTOMATIC_SAVES = 5
KEPT_PUBLICATIONS = 20


@dataclass(frozen=True)
class Catalogue:
    name: str
    id: str
    spec: AgentSpec
    versions: dict[int, Version]
    publications: list[int]

    @cached_property
    def newest(self) -> int:
        return max(self.versions)

    @property
    def published(self) -> int | None:
        return self.publications[-1] if self.publications else None

    @cached_property
    def best(self) -> int | None:
        """The highest score or, when no version has one, the highest recent training return."""
        versions = self.versions.items()
        scores = [(version.score, number) for number, version in versions if version.score is not None]
        returns = [(v.stats.recent_return, number) for number, v in versions if v.stats.recent_return is not None]
        return max(scores or returns)[1] if scores or returns else None

    def resolve(self, selector: Selector) -> int:
        if selector == "best":
            if self.best is None:
                raise NotFound(f"{self.name} has no best version yet: none has a score or a finished episode")
            return self.best
        if self.follows_learner(selector):
            return self.newest
        number = self.published if selector == "served" else selector
        if number not in self.versions:
            recent = ", ".join(map(str, sorted(self.versions)[-10:]))
            raise NotFound(f"{self.name} has no version {number}; its newest are {recent}")
        return number

    def follows_learner(self, selector: Selector) -> bool:
        return selector == "latest" or (selector == "served" and not self.publications)

    def after_publishing(self, selector: Selector) -> list[int]:
        if selector == "latest":
            return []
        number = self.resolve(selector)
        return self.publications if number == self.published else [*self.publications, number][-KEPT_PUBLICATIONS:]

    def after_rolling_back(self, unsaved: bool) -> list[int]:
        """`unsaved` says that the learner is ahead of the newest version."""
        if earlier := [number for number in self.publications[:-1] if number in self.versions]:
            return earlier
        served = self.newest + unsaved if self.published is None else self.published
        older = [number for number in self.versions if number < served]
        if not older:
            raise WrongState(f"{self.name} has no version before {served} to roll back to")
        return [max(older)]

    def prunable(self) -> list[int]:
        automatic = sorted(number for number, version in self.versions.items() if not version.kept)
        protected = {self.best, *self.publications}
        return [number for number in automatic[:-KEPT_AUTOMATIC_SAVES] if number not in protected]
