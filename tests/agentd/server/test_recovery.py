"""Restarts, kills, hangs and full disks. tests/endurance/kills.py does the kills at length."""

import signal
import threading

import psutil
import pytest

import agentd
from agentd_client import Busy, EpisodeLost, LimitExceeded, TimedOut
from endurance.kills import kill_repeatedly
from support import LINE, SMALL, TWO, Daemon, feed, fingerprint, saved_transitions, wait_until


@pytest.fixture
def own(tmp_path):
    with Daemon(tmp_path) as running:
        yield running


def test_sigterm_saves_and_an_idle_client_never_notices(own):
    with own.connect() as host:
        agent = host.create("a", "dqn", LINE, TWO, settings=SMALL)
        with agent.stream(learn=True) as stream:
            feed(agent, 3)
            before = agent.stats(), fingerprint(agent)
            assert own.stop() == 0
            own.start()
            assert (agent.stats(), fingerprint(agent)) == before
            stream.start([0])
            stream.step([1], 0, True)
        assert agent.stats().steps == 31


def test_after_a_crash_the_client_says_what_was_lost_and_goes_on(own):
    with own.connect(patience=60) as host:
        agent = host.create("a", "dqn", LINE, TWO, settings=SMALL)
        with agent.stream(learn=True) as stream:
            stream.start([0])
            stream.step([1], 1)
            agent.save()
            stream.step([2], 2)
            own.kill()
            restart = threading.Thread(target=own.start)
            restart.start()
            with pytest.raises(EpisodeLost, match="stands at step 1") as lost:
                stream.step([3], 3)
            restart.join()
            assert lost.value.steps == 1
            with pytest.raises(EpisodeLost, match="call start"):
                stream.step([3], 3)
            stream.start([7])
            stream.step([8], 8, True)
        assert saved_transitions(own.store, agent) == [(0, 1, 1, False), (7, 8, 8, True)]


def test_a_learner_saves_on_its_timer(tmp_path):
    with Daemon(tmp_path, "--save-every", 0.1) as daemon, daemon.connect() as host:
        agent = host.create("a", "dqn", LINE, TWO, settings=SMALL)
        with agent.stream(learn=True):
            feed(agent, 2)
            wait_until(lambda: agent.info().versions[-1].stats.steps == 20)
        assert not agent.info().versions[-1].kept


def test_a_hung_daemon_meets_a_deadline(own):
    with own.connect() as patient:
        patient.create("a", "dqn", LINE, TWO, settings=SMALL).act([[0]])
    with own.connect(timeout=2) as host, host.agent("a").stream() as stream:
        stream.start([0])
        own.process.send_signal(signal.SIGSTOP)
        with pytest.raises(TimedOut):
            stream.step([0], 0)
        with pytest.raises(TimedOut):
            host.agent("a")
        own.process.send_signal(signal.SIGCONT)
        assert TWO.contains(stream.start([0]))


def test_a_full_disk_fails_the_save_and_loses_nothing(own):
    process = psutil.Process(own.process.pid)
    with own.connect() as host:
        agent = host.create("a", "dqn", LINE, TWO, settings=SMALL | {"hidden": [128, 128]})
        with agent.stream(learn=True):
            feed(agent, 2)
            agent.save()
            feed(agent, 2)
            _, most = process.rlimit(psutil.RLIMIT_FSIZE)
            process.rlimit(psutil.RLIMIT_FSIZE, (100_000, most))
            with pytest.raises(LimitExceeded, match="disk is full"):
                agent.save()
            with agentd.embedded(own.store) as reader:
                assert reader.agent("a").stats().steps == 20
            process.rlimit(psutil.RLIMIT_FSIZE, (most, most))
            assert len(saved_transitions(own.store, agent)) == 40


def test_a_second_writer_is_told_who_the_first_is(daemon, name):
    with daemon.connect() as first, agentd.embedded(daemon.store) as second:
        agent = first.create(name, "dqn", LINE, TWO, settings=SMALL)
        with agent.stream(learn=True):
            feed(agent, 2)
            with pytest.raises(Busy, match=f"agentd .pid {daemon.process.pid}"):
                second.agent(name).stream(learn=True)
            assert second.agent(name).act([[0]]).shape == (1,)
        feed(second.agent(name), 1)
        assert second.agent(name).stats().steps == 30


@pytest.mark.slow
def test_kills_at_random_moments(tmp_path):
    assert kill_repeatedly(tmp_path, kills=3)["saves acknowledged"] >= 3
