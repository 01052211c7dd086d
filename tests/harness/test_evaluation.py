import multiprocessing

import gymnasium as gym
import pytest

import simulators
import support
from agentd_client import AgentError, InvalidInput
from harness.cli import options
from harness.envs.environment import STEP_CAP
from harness.envs.task import Task
from harness.running import evaluation, loop, workers

gym.register("Endless-v0", support.Counter, max_episode_steps=5, kwargs={"length": -1})


def evaluate(agent, task, episodes, envs=1, seed=0):
    with task.instances(envs) as instances:
        return evaluation.evaluate(agent, task, instances, episodes, seed, lambda: None)


def test_parallel_environments_play_the_same_episodes(create):
    agent, task = create(), Task(f"{support.__file__}:Lottery")
    alone, *together = (evaluate(agent, task, 20, envs) for envs in (1, 4, 16))
    assert set(alone.returns) == {1, 100}
    assert together == [alone, alone]


@pytest.fixture
def wait_for_worker(monkeypatch):
    """Hires at once, and keeps this process from playing every episode before its worker is up."""
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", -1)
    serve, heard = workers._Crew.serve, []

    def serve_patiently(crew, timeout):
        serve(crew, timeout if heard else None)
        heard.append(crew.owed)

    monkeypatch.setattr(workers._Crew, "serve", serve_patiently)
    return heard


@pytest.mark.parametrize("transport", ["remote"])
@pytest.mark.parametrize("env", ["Pixelcopter-v0", f"{simulators.__file__}:Gearbox"], ids=["plain", "dict"])
def test_a_worker_plays_the_same_episodes(create, wait_for_worker, env):
    task = Task(env, max_steps=20)
    with task.instances(2) as envs, workers.EpisodePool(task, 2, 30, most=1) as pool:
        agent = create(None, envs[0].observation_space, envs[0].action_space)
        shared = evaluation.evaluate(agent, task, envs, 30, 0, lambda: None, pool)
    assert max(wait_for_worker) > 0 and not multiprocessing.active_children()
    assert shared == evaluate(agent, task, 30, envs=7)


@pytest.mark.parametrize("transport", ["remote"])
def test_a_worker_that_dies_fails_the_evaluation(create, wait_for_worker):
    def kill_workers():
        for process in multiprocessing.active_children():
            process.kill()
            process.join()

    task = Task(f"{support.__file__}:Lottery")
    with (
        task.instances(1) as envs,
        workers.EpisodePool(task, 1, 30, most=1) as pool,
        pytest.raises(AgentError, match="worker process died"),
    ):
        evaluation.evaluate(create(), task, envs, 30, 0, kill_workers, pool)


@pytest.mark.slow_remotely
def test_the_shipped_hopper_scores_3000_and_seeds_share_no_episode(host):
    first, second = (evaluate(host.agent("hopper"), Task("hopper"), 2, 2, seed) for seed in (0, 1))
    assert min(first.mean_return, second.mean_return) > 3000
    assert len({*first.returns, *second.returns}) == 4
    assert first.bias.steps == sum(first.lengths)


@pytest.mark.parametrize("transport", ["embedded"])
@pytest.mark.parametrize(
    ("task", "least"), [("ant", 1000), ("walker2d", 2000), ("pixelcopter", 10), ("breakout", 5), ("asterix", 5)]
)
def test_each_shipped_policy_plays_its_task_and_a_learner_can_start_from_it(host, name, task, least):
    assert evaluate(host.agent(task), Task(task), 3, 3).mean_return > least
    copy = host.import_(name, host.export(task))
    with Task(task).instances(1) as envs, copy.lane_stream(1, learn=True) as stream:
        list(loop.learn(stream, envs, [0], 5))
    assert copy.stats().steps == host.agent(task).stats().steps + 5


def test_the_score_stops_at_the_limit_and_the_bias_runs_on(create):
    result = evaluate(create(gamma=0.5), Task("Endless-v0"), 2)
    assert (result.returns, result.lengths, result.capped_episodes) == ([15, 15], [5, 5], 0)
    # From count t, the return is 2t + 4.
    assert result.bias.mean_discounted_return == pytest.approx(8, rel=0.02)


def test_an_environment_that_breaks_past_its_limit_is_still_scored(create):
    result = evaluate(create(), Task("Endless-v0", {"fails_at": 6}), 3)
    assert result.returns == [15] * 3
    assert "cannot tell" in result.bias.note


def test_an_environment_that_never_ends_is_capped(create):
    agent, endless = create(gamma=0.5), (f"{support.__file__}:Counter", {"length": -1})
    result = evaluate(agent, Task(*endless, max_steps=40), 2)
    assert (result.lengths, result.step_cap, result.capped_episodes) == ([40, 40], 40, 2)
    assert Task(*endless).make().limit == STEP_CAP


def test_a_minatar_episode_does_not_depend_on_the_one_before():
    env = Task.named("BreakOut").make()

    def first_frames(last_action):
        frames = []
        for seed in range(40):
            env.reset(0)
            env.step(last_action)
            env.reset(seed)
            frames.append(env.step(0)[0].tolist())
        return frames

    assert first_frames(1) == first_frames(3)


def test_key_value_pairs():
    items = ["hidden=64,64", "map-name = 4x4", "slippery=False", "wind=true", "rate=1e-3"]
    expected = {"hidden": (64, 64), "map_name": "4x4", "slippery": False, "wind": True, "rate": 0.001}
    assert options.settings(items) == expected
    for bad in (["gamma"], ["gamma=1", "gamma=0"]):
        with pytest.raises(InvalidInput, match="--set"):
            options.settings(bad)
