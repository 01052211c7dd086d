"""The recipes for the DQN and actor-critic families."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gymnasium import Space

from agentd_client.layout import ActionLayout

if TYPE_CHECKING:
    from agentd.networks.encoding import Encoding

# A recipe's replay shrinks to fit this, so that large observations need no flags.
# Stacked frames may have more: enough for the million that is usual on Atari.
_REPLAY_BYTES, _FRAME_BYTES = 4 * 10**9, 7_100_000_000

# fmt: off
_PAPER = {
    "layer_norm": False, "normalise_observations": False, "updates_per_step": 1, "n_step": 1,
    "final_rate_fraction": 1, "reward_scale": 1, "precision": "float32",
}
_PAPER_DQN = {
    "vector": {
        "hidden": (64, 64), "optimiser": "rmsprop", "learning_rate": 1e-3, "square_decay": 0.99,
        "max_gradient_norm": 5, "batch_size": 32, "replay_size": 10_000, "learning_starts": 1_000,
        "target_period": 200, "final_epsilon": 0.01, "exploration_steps": 1_000, "schedule_steps": 1_000_000,
    },
    "grid": {
        "hidden": (128,), "optimiser": "centred-rmsprop", "learning_rate": 1e-2, "square_decay": 0.95,
        "optimiser_epsilon": 0.01, "loss": "huber", "batch_size": 32, "replay_size": 100_000,
        "learning_starts": 5_000, "target_period": 1_000, "final_epsilon": 0.1, "exploration_steps": 100_000,
        "schedule_steps": 1_000_000,
    },
    # The paper has no image tasks: these follow the Double DQN paper's Atari agent.
    "image": {
        "hidden": (512,), "optimiser": "centred-rmsprop", "learning_rate": 2.5e-4, "square_decay": 0.95,
        "optimiser_epsilon": 0.01, "loss": "huber", "batch_size": 32, "replay_size": 1_000_000,
        "learning_starts": 50_000, "updates_per_step": 0.25, "target_period": 2_500, "final_epsilon": 0.1,
        "exploration_steps": 1_000_000, "schedule_steps": 10_000_000,
    },
}
_PAPER_ACTOR_CRITIC = {
    "hidden": (256, 256), "learning_rate": 3e-4, "batch_size": 256, "replay_size": 1_000_000,
    "learning_starts": 5_000, "target_actor": True, "noise": 0.1, "final_noise": 0.1, "target_noise": 0.2,
    "schedule_steps": 300_000,
}

_TUNED = {"layer_norm": True, "norm_by_position": True, "normalise_observations": True, "reward_scale": 0}
_TUNED_SMALL_DQN = {"hidden": (128, 128), "batch_size": 128, "replay_size": 200_000, "weight_decay": 0.1}
_TUNED_DQN = {
    "vector": {
        **_TUNED_SMALL_DQN, "n_step": 10, "target_period": 250, "learning_starts": 1_000,
        "final_epsilon": 0.002, "schedule_steps": 100_000,
    },
    "grid": {
        **_TUNED_SMALL_DQN, "learning_rate": 5e-4, "n_step": 5, "target_period": 100, "learning_starts": 5_000,
        "shared_rate": 5, "final_epsilon": 0.0005, "schedule_steps": 1_000_000,
    },
    "image": {
        "hidden": (512,), "learning_rate": 2.5e-4, "batch_size": 64, "n_step": 3, "final_epsilon": 0.002,
        "replay_size": 1_000_000, "learning_starts": 10_000, "target_period": 500, "schedule_steps": 10_000_000,
    },
}
_TUNED_ACTOR_CRITIC = {
    "hidden": (256, 256), "quiet_events": True, "n_step": 5, "weight_decay": 0.05,
    "final_rate_fraction": 0.1, "saturation_penalty": 0.003,
    "batch_size": 128, "replay_size": 1_000_000, "polyak": 0.01,
    "imitation": 4, "wary_actor": True, "target_actor": False, "schedule_steps": 300_000,
}
# A short run updates more often: (the updates to aim for, the fewest a step, the most a step).
_TUNED_UPDATES = {
    "vector": (25_000, 1 / 32, 1 / 4), "grid": (50_000, 1 / 32, 1 / 4), "image": (25_000, 1 / 16, 1 / 4),
    "continuous": (50_000, 1 / 2, 1),
}
# fmt: on


def for_dqn(recipe: str, observations: Space, actions: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    encoding = _encoding(observations, given)
    if recipe == "paper":
        return _fit_replay({**_PAPER, **_PAPER_DQN[encoding.kind], "initial_weights": "he-normal"}, encoding, given)
    values: dict[str, Any] = {**_TUNED, **_TUNED_DQN[encoding.kind]}
    steps = given.get("schedule_steps", values["schedule_steps"])
    values |= {
        "final_rate_fraction": 0.05,
        "exploration_steps": max(1, steps // 10, min(steps // 3, 50_000)),
    }
    values |= {"updates_per_step": _updates_per_step(encoding.kind, steps)}
    if encoding.kind == "vector":
        values |= {"learning_rate": round(min(max(300 / steps, 3e-4), 1e-3), 5)}
    # A value reaches only `n_step` further ahead with each copy, so even a short run needs about a hundred.
    updates = steps * given.get("updates_per_step", values["updates_per_step"])
    values |= {"target_period": min(values["target_period"], max(10, round(updates / 100)))}
    return _fit_replay(values, encoding, given)


def for_actor_critic(recipe: str, observations: Space, actions: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    encoding = _encoding(observations, given)
    values = {**_PAPER, **_PAPER_ACTOR_CRITIC} if recipe == "paper" else {**_TUNED, **_TUNED_ACTOR_CRITIC}
    if recipe == "tuned":
        steps = given.get("schedule_steps", values["schedule_steps"])
        values |= {
            "updates_per_step": _updates_per_step("continuous", steps),
            "learning_starts": min(5_000, steps // 20),
        }
        # A long run can afford lower rates, under which a gait breaks less often.
        rate = round(min(max(1e-3 * math.sqrt(100_000 / steps), 4e-4), 1e-3), 5)
        values |= {"learning_rate": rate, "actor_learning_rate": round(0.3 * rate, 6)}
        # With very few observations, the action would drown them instead.
        values |= {"action_gain": min(3, encoding.size)}
        # The noises' length, over all controls together, is about the same in any task.
        noise = round(min(max(0.5 / math.sqrt(ActionLayout(actions).is_control.sum()), 0.1), 0.3), 2)
        values |= {"target_noise": noise, "noise": noise, "final_noise": noise / 2}
    first = given.get("target_noise", values["target_noise"])
    values |= {"final_target_noise": first / 10 if recipe == "tuned" else first}
    if encoding.kind == "image":
        values |= {"batch_size": 32}
    return _fit_replay(values, encoding, given)


def _updates_per_step(kind: str, steps: int) -> float:
    updates, fewest, most = _TUNED_UPDATES[kind]
    return min(max(updates / steps, fewest), most)


def _encoding(observation_space: Space, given: Mapping[str, Any]) -> Encoding:
    # Late, since it imports torch, which tabular runs do without.
    from agentd.networks.encoding import Encoding

    return Encoding(observation_space, given.get("channels"), flat=given.get("encoder") == "flat")


def _fit_replay(values: dict[str, Any], encoding: Encoding, given: Mapping[str, Any]) -> dict[str, Any]:
    depth = encoding.frames[0] if encoding.frames else 1
    # Three planes are more likely one colour picture than three frames.
    is_colour = depth == 3 and len(encoding.parts[0].shape) == 3
    stacked = given.get("stacked_frames", encoding.is_pixels and depth > 1 and not is_colour)
    if stacked:
        rows = _FRAME_BYTES * depth // (encoding.size * encoding.parts[0].dtype.itemsize)
    else:
        rows = _REPLAY_BYTES // (2 * sum(part.size * min(4, part.dtype.itemsize) for part in encoding.parts))
    return values | {
        "channels": encoding.channels,
        "stacked_frames": stacked,
        "replay_size": min(values["replay_size"], rows),
    }
