"""A version is known by its content, and damage to one affects only that one."""

import shutil
import time

import pytest
from typer.testing import CliRunner

import agentd
from agentd.cli import app
from agentd_client import Damaged, WrongState
from support import LINE, SMALL, TWO, feed, fingerprint


@pytest.fixture
def saved(create, store):
    """An agent with versions 1 and 2, and its folder."""
    agent = create()
    for first in (0, 3):
        feed(agent, 3, first)
        agent.save()
    return agent, store / "agents" / agent.name


def listed(host, agent):
    return next(summary for summary in host.agents() if summary.name == agent.name)


def play(agent):
    with agent.stream() as stream:
        stream.start([0])
        stream.step([1], 1, True)


def test_a_number_that_is_used_again_means_the_new_weights(host, saved, name, tmp_path):
    agent, folder = saved
    second = host.agent(f"{agent.name}@2")
    discarded, onnx = fingerprint(second), host.export_onnx(second.reference)
    play(second)
    assert len(second.recent_episodes()) == 1
    (folder / "000002").rename(tmp_path / "away")
    feed(agent, 4, first=9)
    live = fingerprint(agent)
    assert agent.save() == 2
    assert fingerprint(second) == fingerprint(host.import_(name, host.export(second.reference))) == live != discarded
    assert (second.stats().steps, second.recent_episodes()) == (70, [])
    assert host.export_onnx(second.reference) != onnx


@pytest.mark.parametrize("in_place", [False, True])
def test_a_backup_whose_numbers_are_the_same_is_noticed(host, saved, tmp_path, in_place):
    agent, folder = saved
    backed_up = fingerprint(agent)
    shutil.copytree(folder, tmp_path / "backup")
    shutil.rmtree(folder / "000002")
    feed(agent, 5, first=9)
    assert agent.save() == 2
    time.sleep(0.1)  # until file times are trusted
    assert fingerprint(agent) != backed_up
    if not in_place:
        shutil.rmtree(folder)
    shutil.copytree(tmp_path / "backup", folder, dirs_exist_ok=True)
    assert fingerprint(agent) == backed_up
    feed(agent, 1)
    assert agent.stats().steps == 70


def test_another_agent_copied_over_it_is_noticed(create, store):
    first, second = create(seed=1), create(seed=2)
    time.sleep(0.1)
    assert fingerprint(first) != fingerprint(second)
    shutil.copytree(store / "agents" / second.name, store / "agents" / first.name, dirs_exist_ok=True)
    assert fingerprint(first) == fingerprint(second)


def test_new_weights_never_take_the_place_of_published_ones(host, saved):
    agent, folder = saved
    host.publish(f"{agent.name}@2")
    shutil.rmtree(folder / "000002")
    assert host.agent(agent.name).save() == 3
    assert "is gone" in listed(host, agent).damage
    with pytest.raises(Damaged, match="publish a version again"):
        agent.act([[0]])


@pytest.mark.parametrize("file", ["version.json", "policy.safetensors"])
@pytest.mark.parametrize("number", [1, 2], ids=["published", "newest"])
def test_a_damaged_version_is_named_and_can_be_deleted(host, saved, file, number):
    agent, folder = saved
    for published in (0, 1):
        host.publish(f"{agent.name}@{published}")
    path = folder / f"{number:06d}" / file
    path.write_bytes(bytes(path.stat().st_size))
    assert f"{number:06d}/{file}" in listed(host, agent).damage
    assert [version.number for version in host.agent(agent.name).info().versions] == [0, 1, 2]
    assert len(fingerprint(host.agent(f"{agent.name}@{3 - number}"))) == 9
    with pytest.raises(Damaged, match=file):
        host.agent(f"{agent.name}@{number}").act([[0]])
    with pytest.raises(Damaged, match=file):
        host.publish(f"{agent.name}@{number}")
    host.delete(f"{agent.name}@{number}")
    assert (listed(host, agent).damage, agent.info().published) == ("", number - 1)
    feed(agent, 1)
    assert agent.stats().steps == (70 if number == 1 else 40)


def test_damaged_publications_are_mended_by_publishing(host, saved):
    agent, folder = saved
    host.publish(f"{agent.name}@1")
    (folder / "published.json").write_text("")
    with pytest.raises(Damaged, match="publish a version again"):
        agent.act([[0]])
    assert "published.json" in listed(host, agent).damage
    assert host.publish(f"{agent.name}@2").version == 2


def test_rolling_back_reaches_only_whole_versions_that_were_published(host, saved):
    agent, folder = saved
    with pytest.raises(WrongState, match="no earlier publication"):
        host.roll_back(agent.name)
    for number in range(3):
        host.publish(f"{agent.name}@{number}")
    (folder / "000001" / "policy.safetensors").unlink()
    assert host.roll_back(agent.name).version == 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [('"dqn"', '"gated-dqn"', "algorithm, 'gated-dqn'"), ('"gamma"', '"gate"', "setting, 'gate'")],
)
def test_the_listing_says_what_is_missing_and_keeps_names_whole(tmp_path, old, new, words):
    name = "a-long-name-" * 5
    with agentd.embedded(tmp_path) as host:
        host.create(name, "dqn", LINE, TWO, settings=SMALL)
    definition = tmp_path / "agents" / name / "agent.json"
    definition.write_text(definition.read_text().replace(old, new))
    printed = CliRunner().invoke(app, ["list", "--store", str(tmp_path)], env={"COLUMNS": "80"}).stdout
    assert printed.splitlines()[1].split() == [name, "-", "-", "-", "UNSUPPORTED"]
    assert words in printed and "DAMAGED" not in printed
