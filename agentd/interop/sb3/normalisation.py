"""VecNormalize's statistics, which a model's zip neither holds nor mentions."""

import base64
import json
import pickletools
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentd.interop.sb3.archive import Archive
from agentd.networks.encoding import Encoding
from agentd_client.errors import InvalidInput
from agentd_client.layout import Layout, Part

_WAY_ROUND = "write its statistics as JSON, as docs/models.md shows, and pass --normalisation FILE.json"
# Keeps a network's outputs finite on a wild observation.
_FENCE = 1e15
_STATISTICS_NAME = re.compile("vec.*norm|obs_rms", re.IGNORECASE)


class _Moments(BaseModel):
    mean: Any
    var: Any


class _VecNormalize(BaseModel):
    """Its attributes, by their own names."""

    model_config = ConfigDict(allow_inf_nan=False)

    norm_obs: bool
    norm_reward: bool
    obs_rms: dict[str, _Moments] | _Moments | None = None
    ret_rms: _Moments | None = None
    clip_obs: Annotated[float, Field(gt=0, allow_inf_nan=True)]
    epsilon: Annotated[float, Field(ge=0)]


class Normalisation(NamedTuple):
    """For each of the model's features, and for its rewards."""

    shift: np.ndarray
    scale: np.ndarray
    limit: np.ndarray
    reward_scale: float = 1.0

    @classmethod
    def none(cls, space: Space) -> "Normalisation":
        size = Encoding(space, flat=True).size
        return cls(np.zeros(size), np.ones(size), np.full(size, _FENCE))


def read_statistics(path: Path, space: Space) -> Normalisation:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x80"):
            raise InvalidInput(f"{path} is a pickle, and loading it could run code; {_WAY_ROUND}")
        return _normalisation(_VecNormalize.model_validate(json.loads(content)), space)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        reason = f"it is not JSON ({error})"
    except ValidationError as error:
        problem = error.errors()[0]
        reason = " ".join([*map(str, problem["loc"][:1]), problem["msg"]])
    except InvalidInput:
        raise
    except (OverflowError, RecursionError, TypeError, ValueError) as error:
        reason = str(error)
    raise InvalidInput(f"{path} does not hold VecNormalize's statistics for this model: {reason:.200}")


def _normalisation(wrapper: _VecNormalize, space: Space) -> Normalisation:
    parts = Layout(space).parts
    by_part = wrapper.obs_rms if isinstance(wrapper.obs_rms, dict) else {"": wrapper.obs_rms}
    boxes = {part.name for part in parts if isinstance(part.space, spaces.Box)}
    if wrapper.norm_obs and not (by_part and by_part.keys() <= boxes):
        raise ValueError(f"obs_rms does not fit {space}")
    columns = []
    for part in parts:
        if wrapper.norm_obs and part.name in by_part:
            mean, scale = _standardiser(by_part[part.name], "obs_rms", part.shape, wrapper.epsilon)
            columns.append((mean.ravel(), scale.ravel(), np.full(part.size, min(wrapper.clip_obs, _FENCE))))
        else:
            columns.append(Normalisation.none(part.space)[:3])
    shift, scale, limit = np.concatenate(columns, axis=1)
    reward_scale = _standardiser(wrapper.ret_rms, "ret_rms", (), wrapper.epsilon)[1] if wrapper.norm_reward else 1
    return Normalisation(shift, scale, limit, float(reward_scale))


def _standardiser(
    moments: _Moments | None, name: str, shape: tuple[int, ...], epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the inverse of the deviation."""
    if moments is None:
        raise ValueError(f"{name} is missing")
    mean, variance = np.array(moments.mean, np.float64), np.array(moments.var, np.float64) + epsilon
    if not mean.shape == variance.shape == shape:
        raise ValueError(f"{name} has shape {mean.shape}, not {shape}")
    if not (np.isfinite([mean, variance]).all() and (variance > 0).all()):
        raise ValueError(f"{name} must be finite, with a variance above 0")
    return mean, variance**-0.5


def check_unnormalised(archive: Archive, space: Space) -> None:
    """Refuses a model that shows signs of VecNormalize, since it would act wrongly without the statistics."""
    if sign := _sign_in_observations(archive, Layout(space).parts) or _file_beside(archive.path):
        raise InvalidInput(
            f"this model seems to have been trained under VecNormalize: {sign}. If it was, {_WAY_ROUND}; "
            "if not, pass --normalisation none"
        )


def _file_beside(model: Path) -> str | None:
    """Also one folder down: RL Baselines3 Zoo keeps ENV/vecnormalize.pkl for all the models of a run."""
    pickles = (path for pattern in ("*.pkl", "*/*.pkl") for path in sorted(model.parent.glob(pattern)))
    return next((f"there is a {path}" for path in pickles if _STATISTICS_NAME.search(path.name)), None)


def _sign_in_observations(archive: Archive, parts: list[Part]) -> str | None:
    """A model saves its last observation, and an "original" one.

    Under VecNormalize, they are one observation after and before the wrapper. Otherwise they are two in a row or, in
    an on-policy model, there is no original.
    """
    if "gae_lambda" in archive.data and archive.data.get("_last_original_obs"):
        return "it kept an observation from before that wrapper"
    seen, originals = (_buffers(archive.data.get(key)) for key in ("_last_obs", "_last_original_obs"))
    if not len(seen) == len(originals) == len(parts):
        return None
    for part, after, before in zip(parts, seen, originals, strict=True):
        if len(after) != len(before):
            return f"it saw the space's {part.dtype} observations in another dtype"
        if _in_bounds(part, before) and not _in_bounds(part, after):
            return "the last observation that it saw is outside the space's bounds"
    if seen == originals and any(part.dtype.kind == "f" for part in parts):
        return "its last two observations are the same, as when only rewards are normalised"
    return None


def _in_bounds(part: Part, buffer: bytes) -> bool:
    values = np.frombuffer(buffer, part.dtype, len(buffer) // part.dtype.itemsize)
    low, high = (np.resize(bound, len(values)) for bound in part.bounds)
    return bool(((low <= values) & (values <= high)).all())


def _buffers(saved: Any) -> list[bytes]:
    """The bytes of each array in a pickle, found by listing its constants. None of its instructions is carried out."""
    try:
        constants = [constant for _, constant, _ in pickletools.genops(base64.b64decode(saved[":serialized:"]))]
    except (KeyError, TypeError, ValueError):
        return []
    # Older pickles also give each array a one-letter type code.
    return [bytes(each) for each in constants if isinstance(each, bytes | bytearray) and len(each) > 1]
