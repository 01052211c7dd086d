"""Inputs that commonly make a learner learn the wrong thing."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation

import agentd
from agentd_client import Diverged, InvalidInput
from support import (
    FAMILIES,
    LINE,
    PUSH,
    Counter,
    feed,
    fingerprint,
    saved_arrays,
    saved_transitions,
    wait_until,
)

QUICK = {"gamma": 0.5, "learning_rate": 0.01, "target_period": 10, "schedule_steps": 600}


def teach_one_step_episodes(agent, *transitions):
    with agent.stream(learn=True) as stream:
        for _ in range(600 // len(transitions)):
            for start, *step in transitions:
                stream.start([start])
                stream.step(*step)


@pytest.mark.parametrize(("terminated", "expected"), [(False, 5), (True, 0)])
def test_only_truncation_bootstraps_and_from_the_final_observation(create, terminated, expected):
    agent = create(actions=spaces.Discrete(1), **QUICK)
    teach_one_step_episodes(agent, (3, [7], 0, terminated, True), (0, [1], -10, True), (7, [1], 10, True))
    assert agent.values([[3]], [0]) == pytest.approx([expected], abs=0.5)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_gives_the_same_transitions(create, store, mode):
    # Gymnasium's own `final_obs` would be overwritten in the counter's reused buffer.
    counters = [TransformObservation(env, np.copy, LINE) for env in (Counter(2), Counter(3, terminates=False))]
    envs = SyncVectorEnv([lambda env=env: env for env in counters], autoreset_mode=mode)
    agent = create()
    with agent.vector_stream(envs, learn=True) as stream:
        actions = stream.start(*envs.reset(seed=0))
        for _ in range(12):
            assert envs.action_space.contains(actions)
            outcome = envs.step(actions)
            actions, ended = stream.step(*outcome), outcome[2] | outcome[3]
            if mode is AutoresetMode.DISABLED and ended.any():
                actions = stream.start(*envs.reset(options={"reset_mask": ended}), which=ended)
    transitions = saved_transitions(store, agent)
    assert set(transitions) == {(0, 1, 1, False), (1, 2, 2, True), (1, 2, 2, False), (2, 3, 3, False)}
    assert len(transitions) == (8 + 9 if mode is AutoresetMode.NEXT_STEP else 24)


def test_no_reward_leaks_between_episodes_or_interleaved_clients(create):
    agent = create(actions=spaces.Discrete(1), **QUICK | {"n_step": 5})
    with agent.stream(learn=True) as poor, agent.stream(learn=True) as rich:
        for _ in range(150):
            poor.start([0]), rich.start([2])
            poor.step([1], 0), rich.step([3], 4)
            poor.step([1], 0, True), rich.step([3], 4, True)
    assert agent.values([[0], [1], [2], [3]], [0] * 4) == pytest.approx([0, 0, 6, 4], abs=0.3)


def test_lopsided_box_actions_stay_in_bounds_on_one_scale(create, store):
    box = spaces.Box(np.float32([0, -5]), np.float32([10, 1]))
    agent = create("adaaddpg", LINE, box, learning_starts=50)
    chosen = feed(agent, 10)
    assert all(box.contains(action) for action in chosen)
    assert np.ptp(chosen[:50], axis=0) == pytest.approx([10, 6], rel=0.15)
    assert saved_arrays(store, agent)["replay.actions"] == pytest.approx((chosen - [5, -2]) / [5, 3], abs=1e-6)


@pytest.mark.parametrize(
    "poison",
    [
        {"observation": [np.nan]},
        {"observation": [np.inf]},
        {"observation": [1e39]},
        {"observation": [1, 2]},
        {"observation": ["1"]},
        {"reward": np.nan},
        {"reward": -np.inf},
        {"reward": 1e39},
        {"reward": None},
    ],
)
def test_a_bad_value_is_refused_by_name_and_changes_nothing(create, poison):
    agent, twin = create(learning_starts=0), create(learning_starts=0)
    for learner in (agent, twin):
        with learner.stream(learn=True) as stream:
            stream.start([0])
            if learner is agent:
                with pytest.raises(InvalidInput, match=next(iter(poison))):
                    stream.step(**{"observation": [1], "reward": 1} | poison)
            stream.step([1], 1, True)
    assert (agent.stats(), fingerprint(agent)) == (twin.stats(), fingerprint(twin))


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("outlier_at", [0, 300])
@pytest.mark.slow_remotely
def test_one_huge_observation_leaves_the_agent_usable(create, store, recipe, outlier_at):
    agent = create(recipe=recipe, learning_rate=0.01, batch_size=32)
    with agent.stream(learn=True) as stream:
        for step in range(900):
            sign = 1 if step % 2 else -1
            action = stream.start([1e30 if step == outlier_at else sign])
            stream.step([0], float(action == (sign > 0)), True)
    assert agent.act([[-1], [1]]).tolist() == [0, 1]
    for file in ("policy", "learner"):
        assert all(np.isfinite(array).all() for array in saved_arrays(store, agent, file).values())


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_one_huge_reward_leaves_the_weights_finite(create, algorithm, actions):
    agent = create(algorithm, LINE, actions)
    with agent.stream(learn=True) as stream:
        stream.start([0])
        stream.step([1], 1e30, True)
    feed(agent, 10)
    agent.save()
    assert np.isfinite(fingerprint(agent)).all()


@pytest.mark.parametrize("pacing", ["lockstep", "background"])
def test_exploding_values_stop_training_and_the_last_version_stays(create, pacing):
    agent = create(recipe="paper", learning_rate=1e12, learning_starts=30, pacing=pacing)
    feed(agent, 2)
    version, good = agent.save(), fingerprint(agent)
    with pytest.raises(Diverged, match="last saved version"), agent.stream(learn=True) as stream:
        stream.start([0])
        wait_until(lambda: stream.step([1], 1) is None)
    assert (agent.info().version, agent.stats().steps, fingerprint(agent)) == (version, 20, good)


def test_values_that_explode_after_the_last_step_fail_a_later_save(create):
    agent = create(recipe="paper", learning_rate=1e12, learning_starts=0, updates_per_step=20)
    with agent.stream(learn=True) as stream:
        stream.start([0])
        stream.step([1], 1, True)
    time.sleep(1.5)  # the host tidies the learner away meanwhile
    with pytest.raises(Diverged, match="last saved version"):
        agent.save()
    assert agent.stats().steps == 0


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_resumed_run_equals_an_unbroken_one(create, store, algorithm, actions, recipe):
    settings = {"recipe": recipe, "schedule_steps": 150, "replay_size": 64, "updates_per_step": 0.7}
    unbroken, resumed = create(algorithm, LINE, actions, **settings), create(algorithm, LINE, actions, **settings)
    expected = feed(unbroken, 30)
    chosen = [feed(resumed, 10)]
    resumed.save()
    with agentd.embedded(store, device="cpu") as restarted:
        chosen.append(feed(restarted.agent(resumed.name), 10, first=10))
    chosen.append(feed(resumed, 10, first=20))
    assert np.array_equal(np.concatenate(chosen), expected)
    assert (resumed.stats(), fingerprint(resumed)) == (unbroken.stats(), fingerprint(unbroken))


def test_normalisation_is_saved_exported_and_never_moved_by_evaluation(host, create, store, name):
    agent = create("adaaddpg", LINE, spaces.Box(-1, 1, (2,)))
    feed(agent, 30, offset=1000)
    probes = [[999], [1000], [1001]]
    actions = agent.act(probes)
    assert np.ptp(actions, axis=0).max() > 0.01
    with agent.stream() as stream:
        stream.start([0])
        for _ in range(300):
            stream.step([-50], 0)
    assert saved_arrays(store, agent, "policy")["features.mean"] == pytest.approx([1000], abs=0.3)
    with agentd.embedded(store, device="cpu") as reloaded:
        assert np.array_equal(reloaded.agent(agent.name).act(probes), actions)
    assert np.array_equal(host.import_(name, host.export(agent.name)).act(probes), actions)


def test_evaluating_in_the_middle_does_not_disturb_training(create):
    watched, alone = create(), create()
    expected = feed(alone, 8)
    chosen = feed(watched, 4)
    with watched.stream() as stream:
        stream.start([5])
        stream.step([6], 100, True)
    fingerprint(watched)
    assert np.array_equal(np.concatenate([chosen, feed(watched, 4, first=4)]), expected)


def test_a_reader_always_sees_a_steps_updates_and_never_changes_the_run(create):
    watched, alone = (create("adaaddpg", LINE, PUSH, learning_starts=0, updates_per_step=5) for _ in range(2))

    def play(agent, look):
        with agent.stream(learn=True) as stream:
            stream.start([0])
            return [(stream.step([step % 3], 1).item(), look(agent)) for step in range(100)]

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(play, watched, lambda agent: agent.stats().updates)
        while not running.done():
            fingerprint(watched), watched.stats()
    actions, updates = zip(*running.result(), strict=True)
    assert updates == tuple(range(5, 505, 5))
    assert actions == next(zip(*play(alone, lambda agent: None), strict=True))
    assert fingerprint(watched) == fingerprint(alone)


def test_background_pacing_keeps_every_step_and_bounds_the_lag(create, store):
    agent = create(pacing="background", max_lag=20, updates_per_step=50, hidden=[128, 128], batch_size=128)
    lags = []
    with agent.stream(learn=True) as stream:
        stream.start([0])
        for step in range(116):
            stream.step([step], 0)
            lags.append(agent.stats().lag)
        assert agent.stats().steps == 116
        wait_until(lambda: (stats := agent.stats()).updates + stats.skipped_updates == 100 * 50)
    assert 0 < max(lags) <= 20
    assert agent.stats().skipped_updates > 0
    assert [row[2] for row in saved_transitions(store, agent)] == list(range(116))


def test_a_background_learner_learns(create):
    agent = create(pacing="background", **QUICK)
    with agent.stream(learn=True) as stream:

        def has_learned():
            for _ in range(20):
                stream.step([0], 3.0 * stream.start([0]), True)
            return agent.values([[0], [0]], [0, 1]) == pytest.approx([0, 3], abs=0.3)

        wait_until(has_learned)
    assert agent.stats().updates > 0
