"""Q networks, as they act and estimate."""

from typing import Self

import numpy as np

from agentd import targets
from agentd.algorithms.blueprints import Blueprint
from agentd.learners.base import Appraisal, Arrays, Saved, numbered
from agentd.learners.deep_policy import DeepPolicy, assembly_for, averaged
from agentd.networks.heads import Choices, legal_only
from agentd.networks.weights import Template, Weights
from agentd_client.layout import Observations

_TARGET = "target.q"


class QPolicy(DeepPolicy):
    make_codec, estimator = Choices.of, "q"
    codec: Choices
    target: Weights | None = None
    """The second estimator of one network that alternates. It is replaced and never changed, so snapshots share it."""

    @classmethod
    def templates(cls, blueprint: Blueprint) -> dict[str, tuple[Template, int]]:
        return {"q": (assembly_for(blueprint).template(Choices.of(blueprint.action_space).count), blueprint.members)}

    @property
    def choices(self) -> Choices:
        return self.codec

    def stored_actions(self, stored: np.ndarray) -> np.ndarray:
        return self.codec.to_environment(stored.astype(np.int64).ravel())

    def greedy(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self.codec.greedy(self.run("q", observations), self.allowed(observations, masks))

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        return self.codec.to_environment(self.greedy(observations, masks))

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        values = self.run("q", observations)[None]
        return self.codec.chosen(values, self.codec.from_environment(actions))[0] / self.reward_scale

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        codec, picks, scale = self.codec, self.codec.from_environment(actions), self.reward_scale
        outputs = self.run_each(self.networks["q"], observations)
        members = codec.chosen(outputs, picks)
        values = averaged(members) / scale
        if self.target is None:
            gaps = self._gaps(outputs, observations, masks) / scale if self.alternates and len(outputs) > 1 else None
            return Appraisal(values, numbered("network", members / scale), gaps)
        target, masks = self.run_each(self.target, observations) / scale, self.allowed(observations, masks)
        pessimistic, optimistic = codec.chosen(target, picks)[0], codec.best(legal_only(target[0], masks))
        return Appraisal(values, {"online network": values, "target network": pessimistic}, optimistic - pessimistic)

    def _gaps(self, outputs: np.ndarray, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        """The mean over which network is the one updated."""
        masks = self.allowed(observations, masks)
        each = self.codec.split(targets.legal(outputs, None if masks is None else ~masks))
        gaps = [targets.maximum(own) - targets.ensemble_bootstrapped(each, member) for member, own in enumerate(each)]
        return self.codec.join(np.mean(gaps, 0))

    def caught_up(self, live: Self) -> Self:
        self.target = live.target
        return super().caught_up(live)

    def arrays(self) -> Arrays:
        return {**super().arrays(), **(self.target.named(_TARGET) if self.target else {})}

    def load(self, saved: Saved) -> None:
        """A version need not hold the target network."""
        online = self.networks["q"]
        self.target = (
            online.clone() if self.alternates and any(name in saved for name in online.named(_TARGET)) else None
        )
        super().load(saved)
