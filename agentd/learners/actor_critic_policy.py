"""An actor and its critics, as they act and estimate.

Where an action also has discrete parts, the critics have an output for each choice, and the best one is taken.
"""

import numpy as np

from agentd.algorithms.blueprints import Blueprint
from agentd.learners.base import Appraisal, numbered
from agentd.learners.deep_policy import DeepPolicy, assembly_for, averaged
from agentd.networks.heads import Choices, Controls
from agentd.networks.weights import Template
from agentd_client.layout import Observations


class ActorCriticPolicy(DeepPolicy):
    make_codec, estimator = Controls, "critics"
    codec: Controls

    @classmethod
    def templates(cls, blueprint: Blueprint) -> dict[str, tuple[Template, int]]:
        assembly, codec = assembly_for(blueprint), Controls(blueprint.action_space)
        # A Gaussian actor gives the means, then what sets their deviations.
        actor = assembly.template(codec.size * (2 if blueprint.settings.actor == "gaussian" else 1))
        return {"actor": (actor, 1), "critics": (assembly.template(codec.choices.count, codec.size), blueprint.members)}

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        controls = np.tanh(self.run("actor", observations)[:, : self.codec.size])
        return self.codec.to_environment(controls, self.best_picks(observations, controls, masks))

    @property
    def sets_own_noise(self) -> bool:
        """A pretrained agent does not: no log says how far it is safe to stray."""
        return self.settings.actor == "gaussian" and not self.anchor

    @property
    def choices(self) -> Choices:
        return self.codec.choices

    def stored_actions(self, stored: np.ndarray) -> np.ndarray:
        controls, picks = self.codec.parts(stored)
        return self.codec.to_environment(controls, picks.astype(np.int64).ravel() if self.codec.is_mixed else None)

    def best_picks(
        self, observations: Observations, controls: np.ndarray, masks: np.ndarray | None
    ) -> np.ndarray | None:
        if not self.codec.is_mixed:
            return None
        values = self.run("critics", observations, self.settings.action_gain * controls)
        return self.codec.choices.greedy(values, self.allowed(observations, masks))

    def values(self, observations: Observations, actions: np.ndarray) -> np.ndarray:
        return self.appraise(observations, actions, None).values

    def appraise(self, observations: Observations, actions: np.ndarray, masks: np.ndarray | None) -> Appraisal:
        """The gap is that of the online critics, which the target critics trail."""
        controls, picks = self.codec.parts(self.codec.from_environment(actions))
        outputs = self.run_each(self.networks["critics"], observations, self.settings.action_gain * controls)
        critics = self.codec.choices.chosen(outputs, picks) if self.codec.is_mixed else outputs[..., 0]
        mean, scale = averaged(critics), self.reward_scale
        gaps = (mean - critics.min(0)) / scale if self.alternates else None
        return Appraisal(mean / scale, numbered("critic", critics / scale), gaps)
