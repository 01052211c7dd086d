"""A log from an .npz file with D4RL's keys."""

from pathlib import Path

import numpy as np

from agentd_client import InvalidInput
from agentd_client.layout import FLOAT32_MAX
from harness.logs.columns import listed
from harness.logs.log import Log, Rows, Target, from_rows

_NEEDED = ("observations", "actions", "rewards")
_OPTIONAL = ("terminals", "timeouts", "next_observations")


def read(path: Path, target: Target | None) -> Log:
    with path.open("rb") as source, np.lib.npyio.NpzFile(source, allow_pickle=False) as file:
        if missing := [key for key in _NEEDED if key not in file]:
            keys = f"{listed(_NEEDED)}, and optionally {listed(_OPTIONAL)}"
            raise InvalidInput(f"it has no {listed(missing)}, only {listed(file.files)}; a log has the keys {keys}")
        arrays = {key: _checked(file, key) for key in (*_NEEDED, *_OPTIONAL) if key in file}
        unused = [key for key in file.files if key not in arrays]
    observations, actions, following = arrays["observations"], arrays["actions"], arrays.get("next_observations")
    count = len(observations)
    for key, array in arrays.items():
        shape = {"actions": (count, *actions.shape[1:]), "next_observations": observations.shape}.get(key, (count,))
        if key != "observations" and array.shape not in (shape, (*shape, 1)):
            raise InvalidInput(f"{key} has shape {array.shape}; beside {count:,} observations, it must be {shape}")
    terminated, timeouts = (arrays.get(key, np.zeros(count)).ravel() == 1 for key in ("terminals", "timeouts"))
    ends = terminated | timeouts
    ends[-1] = True
    rows = Rows(
        numbers=np.arange(count),
        observations=observations,
        next_observations=None if following is None else following.reshape(observations.shape),
        actions=actions,
        rewards=arrays["rewards"].ravel().astype(np.float64),
        ends=ends,
        terminated=terminated,
        closes=np.zeros(count, bool),
        may_be_states=observations.dtype.kind != "f",
        may_be_choices=actions.dtype.kind != "f" or actions.ndim == 1,
    )
    return from_rows(rows, target, {}, [f"Not used: {listed(unused)}"] if unused else [])


def _checked(file: np.lib.npyio.NpzFile, key: str) -> np.ndarray:
    try:
        array = np.asarray(file[key])
    except ValueError as error:
        raise InvalidInput(f"{key} is not an array of plain numbers, and pickles are never read ({error})") from None
    if array.dtype.kind not in "biuf" or not (array.ndim and array.size):
        raise InvalidInput(f"{key} must have a row of numbers for each step, not {array.dtype} of shape {array.shape}")
    is_flag = key in ("terminals", "timeouts")
    wrong = (array != 0) & (array != 1) if is_flag else ~(np.abs(array) <= np.float32(FLOAT32_MAX))
    if wrong.any():
        row, place = divmod(int(wrong.argmax()), array[0].size)
        needs = "0 or 1" if is_flag else "finite, and within float32's range"
        raise InvalidInput(f"row {row} (from 0) has {np.ravel(array[row])[place]} in {key}; it must be {needs}")
    return array.astype(np.int8) if array.dtype == bool else array
