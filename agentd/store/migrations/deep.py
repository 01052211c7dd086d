"""Format 1's DQNs and actor-critics."""

from dataclasses import asdict
from typing import Any

import numpy as np

from agentd.kernels.portable import UNJUDGED
from agentd.learners.base import Saved
from agentd.learners.diagnostics import widen_value_bound
from agentd.networks.encoding import Encoding
from agentd.replay.rewards import Rewards
from agentd_client.layout import Layout
from agentd_client.records import AgentSpec

# What an agent had if its file does not say.
_UNSTATED = {
    "norm_by_position": False,
    "quiet_events": False,
    "stacked_frames": False,
    "precision": "mixed",
    "shared_rate": 0,
}
_UNSTATED_FOR_CONTROLS = {"saturation_penalty": 0, "action_gain": 1}


def channels(old: AgentSpec) -> str:
    """The guess that its weights were trained with."""
    shape = Layout(old.observation_space).parts[0].shape
    is_first = len(shape) == 3 and shape[0] != shape[1] and (shape[1] == shape[2] or shape[0] < shape[2])
    return "first" if is_first else "last"


def _recipes_scale(settings: dict[str, Any]) -> float:
    return 0.1 if "polyak" in settings else 1.0


def settings(old: AgentSpec) -> dict[str, Any]:
    new: dict[str, Any] = _UNSTATED | (_UNSTATED_FOR_CONTROLS if "polyak" in old.settings else {}) | old.settings
    new |= {"channels": channels(old), "initial_weights": "uniform", "encoder": "flat"}
    new.pop("priority_exponent", None)
    # A scale that the user chose stays.
    if old.recipe == "tuned" and new["reward_scale"] == _recipes_scale(new):
        new["reward_scale"] = 0
    if "polyak" in new:
        is_tuned = old.recipe == "tuned"
        new |= {"imitation": 4 if is_tuned else 0, "wary_actor": is_tuned}
        new["final_target_noise"] = new["target_noise"] / (10 if is_tuned else 1)
    return new


def policy(arrays: Saved, new: AgentSpec) -> Saved:
    """Adds the reward scale and the deviations, which were worked out from the settings."""
    deviation = np.sqrt(arrays["features.variance"][...] + 1e-8)
    zero_share = np.zeros_like(deviation)
    if new.settings["quiet_events"] and deviation.size:
        zero_share, numeric = arrays["features.zero_share"][...], Encoding(new.observation_space, flat=True).numeric()
        deviation = np.maximum(deviation, np.minimum(zero_share / 0.25, 1) * min(1, deviation[numeric].max()))
    scale = np.array(new.settings["reward_scale"] or _recipes_scale(new.settings), np.float64)
    return {**arrays, "features.deviation": deviation, "features.zero_share": zero_share, "reward_scale": scale}


def learner(arrays: dict[str, Any], values: dict[str, Any], new: dict[str, Any]) -> tuple[Saved, dict[str, Any]]:
    links, next_illegal = arrays["replay.links"][...], arrays["replay.next_illegal"][...]
    linked, illegal = np.flatnonzero(links), np.zeros_like(next_illegal)
    illegal[(linked + links[linked]) % new["replay_size"]] = next_illegal[linked]
    arrays |= {"replay.illegal": illegal, "replay.regrets": np.full(len(links), UNJUDGED, np.float32)}

    sizes, recent = Rewards(), dict(values["recent"])
    sizes.note([0.0, *np.sort(abs(arrays["replay.rewards"][...]))[-2:].tolist()])
    if len(links):
        widen_value_bound(recent, sizes.largest, new["gamma"])
    # As if fitted at the very start, so that the next fit comes soon, and keeps the values.
    sizes.fence = 0 if new["reward_scale"] else sizes.believed
    values |= {"rewards": asdict(sizes), "tolerance": 0, "recent": recent}
    return arrays, {"subset": new.get("subset", 2)} | values
