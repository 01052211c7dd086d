"""From a model's zip to the file that any host imports."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from agentd.interop.sb3 import networks
from agentd.interop.sb3.archive import Archive
from agentd.interop.sb3.normalisation import Normalisation, check_unnormalised, read_statistics
from agentd.interop.sb3.spaces import check_spaces, is_picture
from agentd.networks.encoding import Encoding
from agentd.store import formats
from agentd.store.formats import Checkpoint
from agentd_client.errors import AgentError, Diverged
from agentd_client.layout import Layout
from agentd_client.records import AgentSpec, Stats

File = str | os.PathLike[str]


def convert(
    model: File,
    observation_space: Space,
    action_space: Space,
    *,
    normalisation: File | Literal[False] | None = None,
    labels: Mapping[str, str] | None = None,
) -> bytes:
    """A saved Stable-Baselines3 model, as a file for `Host.import_`. The spaces must be the model's own.

    `normalisation` is a JSON file of VecNormalize's statistics, or False to state that there was none.
    Left out, a model that shows signs of VecNormalize is refused.
    """
    archive = Archive(Path(model))
    try:
        return formats.export(*_read(archive, observation_space, action_space, normalisation, dict(labels or {})))
    except Diverged as error:
        raise archive.damaged(error) from None
    except AgentError:
        raise
    except KeyError as error:
        raise archive.damaged(f"it lacks {error}") from None
    # Any value in the file may be of the wrong kind.
    except (AttributeError, IndexError, OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise archive.damaged(error) from None


def _read(
    archive: Archive,
    observation_space: Space,
    action_space: Space,
    statistics: File | Literal[False] | None,
    labels: dict[str, str],
) -> tuple[AgentSpec, Checkpoint]:
    data = archive.data
    algorithm, options = networks.algorithm(data), data["policy_kwargs"]
    networks.check_options(options)
    weights = archive.tensors("policy.pth")
    settings: dict[str, Any] = {"gamma": _number(data["gamma"]), "activation": networks.activation(options, algorithm)}
    parts, seen = Layout(observation_space).parts, Layout(check_spaces(data, observation_space, action_space)).parts
    found = networks.networks(weights, algorithm, seen)
    if statistics is None:
        check_unnormalised(archive, observation_space)
    shift, scale, limit, reward_scale = (
        read_statistics(Path(statistics), observation_space) if statistics else Normalisation.none(observation_space)
    )
    # Read as channels-last, a three-dimensional part keeps its order.
    encoding = Encoding(observation_space, "last", flat=True)
    if options.get("normalize_images", True):
        scale = scale / np.concatenate(
            [np.full(segment.size, 255 if is_picture(segment.part.space) else 1) for segment in encoding.segments]
        )

    estimator = next(found[name] for name in ("q", "critics", "value") if name in found)
    is_moved = [ours.shape != theirs.shape for ours, theirs in zip(parts, seen, strict=True)]
    settings["pictures"] = {
        str(index): {"channels": "last" if is_moved[index] else "first", "features": layers[-1].bias.shape[1]}
        for index, layers in estimator.pictures.items()
    }
    order = _feature_order(encoding, is_moved[0] and not estimator.pictures)
    arrays = {"features.shift": shift[order], "features.scale": scale[order], "features.limit": limit[order]}
    if "value" in found and not isinstance(action_space, spaces.Box):
        found["actor"].dense[-1] = networks.by_choice(found["actor"].dense[-1], action_space)
    for name, network in found.items():
        if not network.pictures:
            network.dense[0].weight[:, : len(order)] = network.dense[0].weight[:, order]
        arrays |= network.named(name)

    settings |= {"hidden": estimator.hidden, "members": len(estimator.dense[0].bias), "reward_scale": reward_scale}
    settings["channels"] = "last"
    if "actor" in found:
        settings |= {"actor_hidden": found["actor"].hidden, "actor_clip": networks.actor_clip(options, weights)}
    if "value" in found and isinstance(action_space, spaces.Box):
        settings["squashed"] = bool(options.get("squash_output"))
    if algorithm == "sb3-sac":
        settings["entropy_coefficient"] = _entropy_coefficient(archive) / reward_scale
    stats = Stats(*(int(data.get(key, 0)) for key in ("num_timesteps", "_n_updates", "_episode_num")))
    spec = AgentSpec(algorithm, observation_space, action_space, settings=settings, labels=labels)
    return spec, Checkpoint(arrays, stats)


def _number(value: Any) -> float:
    if isinstance(value, dict):
        raise ValueError("its gamma is pickled; set model.gamma = float(model.gamma), and save it again")
    return float(value)


def _feature_order(encoding: Encoding, channels_first: bool) -> np.ndarray:
    """For each of our features, which of the model's it is. Only the pictures that an MLP reads differ."""
    numbers = np.arange(encoding.size)
    if channels_first:
        height, width, channels = encoding.parts[0].shape
        numbers = numbers.reshape(channels, height, width).transpose(1, 2, 0).ravel()
    return encoding.flatten([numbers[None]])[0] if encoding.frames else numbers


def _entropy_coefficient(archive: Archive) -> float:
    # The first name is that of Stable-Baselines3 before 0.9.
    variables = archive.tensors("tensors.pth" if "tensors.pth" in archive.names else "pytorch_variables.pth")
    return float(variables["log_ent_coef"].exp() if "log_ent_coef" in variables else variables["ent_coef_tensor"])
