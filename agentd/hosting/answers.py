"""Stateless questions to one set of an agent's weights."""

from dataclasses import dataclass

import numpy as np

from agentd.hosting.agents import HostedAgent
from agentd.hosting.sessions import check_batch
from agentd.learners.base import Policy
from agentd_client.errors import InvalidInput
from agentd_client.layout import Layout, Observations


@dataclass(slots=True)
class Answerer:
    agent: HostedAgent
    policy: Policy

    def act(self, layout: Layout, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        observations = self._fitted(layout, observations)
        self.agent.actions.require_an_action(masks)
        if len(observations[0]):
            return self.policy.act(observations, masks)
        part = self.agent.actions.part
        return np.empty((0, *part.shape), part.dtype)

    def values(self, layout: Layout, observations: Observations, actions: np.ndarray) -> np.ndarray:
        observations = self._fitted(layout, observations)
        return self.policy.values(observations, actions) if len(actions) else np.empty(0, np.float32)

    def _fitted(self, layout: Layout, observations: Observations) -> Observations:
        """Checks again if the caller's handle may be of an earlier agent of the same name."""
        own = self.agent.layout
        check_batch(self.agent, len(observations[0]))
        if layout.space is own.space:
            return observations
        if [part.name for part in layout.parts] != [part.name for part in own.parts]:
            raise InvalidInput(f"{self.agent.name} now observes {own.space}; open it again")
        return own.check(observations)
