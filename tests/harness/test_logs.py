"""Logs as engineers export them, read as episodes or refused by row."""

import json

import minari
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from agentd_client import InvalidInput
from harness.logs import columns, reading
from harness.logs.log import Target
from support import LINE, PUSH, TWO

PLAIN = """\
timestamp,episode,step,obs_heat,obs_power,action,cost
2024-02-01 23:30:00,a,0,20.5,1000.5,0.25,1.5
2024-02-01 23:45:00,a,1,21.5,1100.5,0.5,2.5
2024-02-02 00:00:00,a,2,22.5,1200.5,0.75,3.5
2024-02-02 00:15:00,a,3,23.5,1300.5,0.5,4.5
2024-02-02 00:30:00,b,0,18.5,1400.5,0.25,5.5
2024-02-02 00:45:00,b,1,19.5,1500.5,0.5,6.5
"""
EPISODES = [
    (
        [[20.5, 1000.5], [21.5, 1100.5], [22.5, 1200.5], [23.5, 1300.5]],
        [[0.25], [0.5], [0.75]],
        [-1.5, -2.5, -3.5],
        False,
    ),
    ([[18.5, 1400.5], [19.5, 1500.5]], [[0.25]], [-5.5], False),
]
HEADINGS, *LINES = PLAIN.splitlines()


def joined(*lines):
    return "\n".join(lines)


def without(*places, text=PLAIN):
    rows = (line.split(",") for line in text.splitlines())
    return joined(*(",".join(cell for at, cell in enumerate(row) if at not in places) for row in rows))


@pytest.fixture
def read(tmp_path):
    def run(text, *flags, target=None):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return reading.read(tmp_path / "log.csv", columns.parse(flags), target)

    return run


def plain(log):
    return [(e.observations.tolist(), e.actions.tolist(), e.rewards.tolist(), e.terminated) for e in log.episodes]


SAME = {
    "plain": PLAIN,
    "from Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "decimal commas": "sep=;\n" + PLAIN.replace(",", ";").replace(".", ",").replace("1000,5", "1.000,5"),
    "grouped thousands": PLAIN.replace("1000.5", '"1,000.5"'),
    "a title and empty rows": joined("Boiler 4, February", "", HEADINGS, *LINES[:2], ",,,,,,", *LINES[2:], "", ""),
    "other spellings": joined("Time Stamp,EpisodeId,STEP,State: heat (°C),obsPower,Action[0],Cost (EUR)", *LINES),
    "a row of units": joined(HEADINGS, ",,,°C,W,-,EUR", *LINES),
    "units in cells": joined(HEADINGS, *("{},{},{},{} °C,{}W,{},${}".format(*line.split(",")) for line in LINES)),
    "day first": PLAIN.replace("2024-02-01", "01/02/2024").replace("2024-02-02", "02/02/2024"),
    "month first": PLAIN.replace("2024-02-01", "2/1/2024").replace("2024-02-02", "2/2/2024"),
    "date and time apart": PLAIN.replace("timestamp", "date,time").replace(" ", ","),
    "newest first": joined(HEADINGS, *LINES[3::-1], *LINES[:3:-1]),
    "two plants in turn": joined(HEADINGS, *(LINES[at] for at in (0, 4, 1, 5, 2, 3))),
    "steps that start again": without(0, 1),
    "only episodes": without(0, 2),
    "a final observation alone": PLAIN.replace("0.5,4.5", ",").replace("0.5,6.5", "NA,NA"),
    "lists in cells": joined(
        "episode,obs,action,cost", *('{1},"[{3}, {4}]",[{5}],{6}'.format(*line.split(",")) for line in LINES)
    ),
}


@pytest.mark.parametrize("form", SAME)
def test_an_export_reads_the_same_in_any_form(read, form):
    assert plain(read(SAME[form])) == EPISODES


REFUSED = {
    "row 4 has '3' for step; that leaves a gap after '1' in row 3": joined(HEADINGS, *LINES[:2], *LINES[3:]),
    "row 4 has '2024-02-02 00:15:00' for timestamp; that leaves a gap": without(
        1, 2, text=joined(HEADINGS, *LINES[:2], *LINES[3:])
    ),
    "row 4 has '1' for step; that is not a step after": joined(HEADINGS, *LINES[:2], *LINES[1:]),
    "row 5 has 'ERR' for obs_heat": "Title\n" + PLAIN.replace("22.5", "ERR"),
    "row 3 has nothing for obs_power": PLAIN.replace("1100.5", ""),
    "row 3 has nothing for action": PLAIN.replace("0.5,2.5", ","),
    "row 2 has '1k' for obs_power": PLAIN.replace("1000.5", "1k"),
    "row 3 has 'inf' for cost": PLAIN.replace(",2.5", ",inf"),
    "row 3 has '1,100' for obs_power; that could be": PLAIN.replace("1100.5", '"1,100"'),
    "row 3 has 'soon' for timestamp": PLAIN.replace("2024-02-01 23:45:00", "soon"),
    "row 3 has more cells": PLAIN.replace("21.5", "21,5"),
    "row 4 has more cells": PLAIN.replace("22.5,1200.5,0.75", "22,5,1200,5,0,75"),
    "row 4 has 'a' for episode": without(0, 2, text=joined(HEADINGS, LINES[0], LINES[4], LINES[1])),
    "give --column reward=reward or --column cost=cost": PLAIN.replace("obs_power", "reward"),
    "2 columns are named 'obs_heat'": PLAIN.replace("obs_power", "obs_heat"),
    "are heat, valve, cost. .* --column observation=NAME,NAME --column action=NAME": "heat,valve,cost\n1,2,3",
    "no rows": HEADINGS,
    "never changes": "obs,action,reward\n1.5,1,0\n2.5,1,0",
    "UTF-8": PLAIN.encode("utf-16"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_fault_is_named(read, message):
    with pytest.raises(InvalidInput, match=message):
        read(REFUSED[message])


def test_flags_name_columns_in_order_and_can_drop_one(read):
    text = "time,a,b,next_a,next_b,valve,gas,fine\n0,1,2,3,4,0.5,1,2\n9,3,4,5,6,1.5,3,4\n10,7,7,8,8,1.5,0,0"
    log = read(text, "obs=b,a", "action=Valve", "cost=gas,fine", "time=")
    assert plain(log) == [
        ([[2, 1], [4, 3], [6, 5]], [[0.5], [1.5]], [-3, -7], False),
        ([[7, 7], [8, 8]], [[1.5]], [0], False),
    ]
    with pytest.raises(InvalidInput, match="no column 'vlave'; the nearest is 'valve'"):
        read(text, "action=vlave")


def test_a_step_count_that_starts_again_is_not_sorted(read):
    log = read("step,obs,action,reward\n2,0.5,0,0\n3,1.5,1,0\n0,2.5,0,0\n1,3.5,1,0")
    assert [episode.observations.ravel().tolist() for episode in log.episodes] == [[0.5, 1.5], [2.5, 3.5]]


@pytest.mark.parametrize(
    ("flag", "rows", "limit", "expected"),
    [
        ("terminated", ["1,0", "1,1", "1,0", "1,1"], None, [(2, True), (2, True)]),
        ("truncated", ["1,", "1,x", "1,", "1,x"], None, [(1, False), (1, False)]),
        ("done", ["1,0", "1,1", "1,0", "1,1"], None, [(1, False), (1, False)]),
        ("done", ["1,0", "1,1", "1,0", "1,1"], 9, [(2, True), (2, True)]),
        ("done", ["0,0", "9,1", "0,0", "9,1"], None, [(2, True), (2, True)]),
        ("done", ["1,1", "1,0", "1,0", "1,1"], None, [(1, True), (3, True)]),
        ("done", ["1,1", "1,0", "1,0", "1,1"], 3, [(1, True), (2, False)]),
        ("done", ["1,0", "1,0", "1,0", "1,0"], None, [(3, False)]),
    ],
)
def test_endings(read, flag, rows, limit, expected):
    lines = (f"{at}.5,{at % 2},{row.replace('x', 'TRUE')}" for at, row in enumerate(rows))
    log = read(joined(f"obs,action,reward,{flag}", *lines), target=limit and Target(LINE, TWO, limit))
    assert [(len(episode.rewards), episode.terminated) for episode in log.episodes] == expected


def test_a_flag_may_come_before_the_final_observation(read):
    log = read("obs,action,reward,terminated\n0.5,0,1,0\n1.5,1,2,1\n2.5,,,\n3.5,0,3,0\n4.5,,,0")
    assert plain(log) == [([[0.5], [1.5], [2.5]], [0, 1], [1, 2], True), ([[3.5], [4.5]], [0], [3], False)]


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        (["off", "ON", "off"], TWO),
        ([-1, 0, 1], spaces.Discrete(3, start=-1)),
        ([0, 50, 100], spaces.Box(0, 100, (1,))),
        ([-1, 0.5, 1], PUSH),
    ],
)
def test_assumed_actions(read, actions, space):
    log = read(joined("obs,action,reward", *(f"0.5,{action},1" for action in actions)))
    assert (log.observation_space, log.action_space) == (LINE, space)


def test_numbered_states_make_a_table_and_numbered_columns_count_up(read):
    assert read("state,action,reward\n0,0,0\n4,1,0").observation_space == spaces.Discrete(5)
    assert read("obs_10,obs_2,action,reward\n0,0,0,0\n4,1,1,0").columns["observation"] == ["obs_2", "obs_10"]


def test_the_log_must_fit_given_spaces(read):
    pair = spaces.Box(0, 100, (2,))
    with pytest.raises(InvalidInput, match="observations have size 2"):
        read(PLAIN, target=Target(LINE, PUSH))
    with pytest.raises(InvalidInput, match=r"row 4 has 0\.75 in its action"):
        read(PLAIN, target=Target(pair, spaces.Box(0, 0.5, (1,))))
    with pytest.raises(InvalidInput, match=r"row 2 has 0\.25 in its action, where the space has a whole number"):
        read(PLAIN, target=Target(pair, TWO))
    assert any("Warning: row 2 has 1000.5" in note for note in read(PLAIN, target=Target(pair, PUSH)).notes)


def test_a_dicts_parts_are_matched_by_name(read):
    target = Target(spaces.Dict({"heat": LINE, "power": LINE}), PUSH)
    swapped = PLAIN.replace("obs_heat,obs_power", "obs_power,obs_heat")
    assert read(swapped, target=target).episodes[1].observations["heat"].tolist() == [[1400.5], [1500.5]]
    with pytest.raises(InvalidInput, match="not named after"):
        read(PLAIN.replace("obs_heat", "obs_0"), target=target)


def test_parquet_with_a_time_index_and_lists(read, tmp_path):
    read(PLAIN)
    frame = pd.read_csv(tmp_path / "log.csv", parse_dates=["timestamp"], index_col="timestamp")
    frame["obs"] = list(np.stack([frame.pop("obs_heat"), frame.pop("obs_power")], axis=1))
    frame.to_parquet(tmp_path / "log.parquet")
    assert plain(reading.read(tmp_path / "log.parquet")) == EPISODES
    frame.drop(columns="step").iloc[[0, 1, 3, 4, 5]].to_parquet(tmp_path / "log.parquet")
    with pytest.raises(InvalidInput, match=r"row 3 has '2024-02-02 00:15:00'.* gap"):
        reading.read(tmp_path / "log.parquet")


def test_npz(tmp_path):
    def read(**changes):
        arrays = {"observations": np.arange(4.0)[:, None], "actions": [0, 1, 1, 0], "rewards": [1, 2, 3, 4]}
        np.savez(tmp_path / "log.npz", **arrays | {"terminals": [0, 1, 0, 0], "timeouts": [False] * 4} | changes)
        return plain(reading.read(tmp_path / "log.npz"))

    assert read() == [([[0], [1], [1]], [0, 1], [1, 2], True), ([[2], [3]], [1], [3], False)]
    assert read(next_observations=[[1], [9], [3], [8]])[1] == ([[2], [3], [8]], [1, 0], [3, 4], False)
    faults = {
        "pickles are never read": {"actions": np.array([{}, 1, 1, 0])},
        r"row 2 \(from 0\) has nan in rewards": {"rewards": [1, 2, np.nan, 4]},
        r"actions has shape \(3,\)": {"actions": [0, 1, 0]},
    }
    for message, changes in faults.items():
        with pytest.raises(InvalidInput, match=message):
            read(**changes)


@pytest.mark.parametrize("file", ["log.npz", "log.parquet", "log.xlsx"])
def test_a_file_of_another_kind_gets_one_line(tmp_path, file):
    (tmp_path / file).write_bytes(b"PK\3\4\0\0broken")
    with pytest.raises(InvalidInput, match=f"cannot use .*{file}"):
        reading.read(tmp_path / file)


def test_minari_by_folder_or_id(tmp_path, monkeypatch):
    (folder := tmp_path / "plant-v0" / "data").mkdir(parents=True)
    storage = MinariStorage.new(folder, LINE, TWO)
    storage.update_metadata({"dataset_id": "plant-v0", "minari_version": minari.__version__})
    steps = {"actions": [1, 0], "rewards": [1, 2], "terminations": [False, True], "truncations": [False, False]}
    storage.update_episodes([EpisodeBuffer(observations=np.float32([[0], [1], [2]]), **steps)])
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    for path in (folder, folder.parent, folder.parent.relative_to(tmp_path)):
        assert plain(reading.read(path)) == [([[0], [1], [2]], [1, 0], [1, 2], True)]
    with pytest.raises(InvalidInput, match="in episode 0, action holds 1"):
        reading.read(folder, target=Target(LINE, spaces.Discrete(1)))

    (folder / "metadata.json").write_text(json.dumps({"env_spec": "{}"}))
    with pytest.raises(InvalidInput, match="does not give both spaces"):
        reading.read(folder)
