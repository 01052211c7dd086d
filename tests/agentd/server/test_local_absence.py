"""Local streams while their daemon is frozen, dead, and back."""

import signal

from agentd_client.local import sender
from support import LINE, SMALL, TWO, Daemon, saved_transitions, wait_until


def test_they_act_throughout_and_account_for_every_step(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sender, "_BACKLOG_ROWS", 1000)
    counter = iter(range(1, 10**6))

    def play(steps):
        for _ in range(steps):
            learning.step([next(counter)], 1)
        assert greedy.start([0]) == first

    with Daemon(tmp_path) as daemon, daemon.connect(timeout=60) as host:
        agent = host.create("a", "dqn", LINE, TWO, settings=SMALL | {"updates_per_step": 0.01, "replay_size": 5000})
        host.publish("a@0")
        with agent.stream(local=True) as greedy, agent.stream(learn=True, local=True) as learning:
            first = greedy.start([0])
            learning.start([0])
            play(10)
            wait_until(lambda: agent.stats().steps == 10)

            # The client gives up on a batch, which the daemon still finds when it wakes.
            daemon.process.send_signal(signal.SIGSTOP)
            host._transport._connection.timeout = 0.5
            play(600)
            host._transport._connection.timeout = 60
            daemon.process.send_signal(signal.SIGCONT)
            wait_until(lambda: agent.stats().steps == 610)
            assert learning.lost_steps == 0

            agent.save()
            play(40)
            wait_until(lambda: agent.stats().steps == 650)
            daemon.kill()
            play(2000)
            overflow = learning.lost_steps
            assert 1000 - 32 <= overflow <= 1000 + 32
            daemon.start()
            learning.step([next(counter)], 1, True)
        assert learning.lost_steps == overflow + 40 and f"lost {overflow + 40:,} steps" in caplog.text
        rows = saved_transitions(daemon.store, agent)
        assert len(rows) == len(set(rows)) == 2651 - learning.lost_steps
        assert all(after == before + 1 for before, _, after, _ in rows)
        assert (agent.stats().episodes, agent.stats().recent_return) == (1, None)
