"""A log from a Minari dataset on this machine."""

import json
import os
from pathlib import Path

from agentd_client import Episode, InvalidInput
from agentd_client.layout import ActionLayout, Layout, to_rewards
from harness.logs.log import Log, Target


def find(path: Path) -> Path | None:
    """The folder with a dataset's metadata, from that folder, the dataset's own, or its id."""
    root = Path(os.getenv("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    folders = [path, path / "data"] if path.exists() else [root / path / "data"]
    return next((folder for folder in folders if (folder / "metadata.json").is_file()), None)


def read(folder: Path, target: Target | None) -> Log:
    # Minari would otherwise make the environment, which imports whatever the file names.
    if not {"observation_space", "action_space"} <= set(json.loads((folder / "metadata.json").read_bytes())):
        raise InvalidInput("its metadata.json does not give both spaces; save it again with a newer Minari")
    try:
        import minari

        dataset = minari.MinariDataset(folder)
    except ImportError:
        raise InvalidInput('Minari datasets need the minari extra: pip install ".[minari]"') from None
    except (AssertionError, KeyError) as error:
        raise InvalidInput(f"its metadata.json is not whole ({error!r})") from None
    spaces = target or dataset
    observations, actions = Layout(spaces.observation_space), ActionLayout(spaces.action_space)
    episodes = []
    for found in dataset.iterate_episodes():
        try:
            observations.pack(found.observations)
            actions.pack(found.actions, len(to_rewards(found.rewards)))
        except InvalidInput as error:
            raise InvalidInput(f"in episode {found.id}, {error}") from None
        if len(found):
            episodes.append(Episode(found.observations, found.actions, found.rewards, bool(found.terminations[-1])))
    if not episodes:
        raise InvalidInput("it has no steps")
    notes = [f"Observation: {spaces.observation_space}", f"Action: {spaces.action_space}"]
    return Log(episodes, spaces.observation_space, spaces.action_space, notes)
