"""Learners and policies on a CUDA device, as users reach them."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

import agentd
from support import (
    FAMILIES,
    LINE,
    PUSH,
    SMALL,
    TWO,
    Daemon,
    feed,
    fingerprint,
    learn_two_step_task,
    run,
    saved_arrays,
    wait_until,
)

pytestmark = pytest.mark.gpu

MIXED = spaces.Dict(
    choices=spaces.MultiDiscrete([3, 4], start=[1, -2]),
    counts=spaces.Box(0, 999, (2,), np.uint16),
    flags=spaces.MultiBinary(11),
    place=spaces.Box(-9, 9, (3,), np.float64),
)
GRID, FRAMES = spaces.Box(0, 1, (6, 6, 4), bool), spaces.Box(0, 255, (4, 40, 40), np.uint8)
FIVE = spaces.Discrete(5)


@pytest.fixture
def gpu(tmp_path):
    with agentd.embedded(tmp_path, device="cuda") as host:
        yield host


def teach(agent, steps):
    """The same random steps each time. Masks begin halfway, and the replay wraps."""
    observations, random = agent.observation_space, np.random.default_rng(0)
    observations.seed(0)
    with agent.stream(learn=True) as stream:
        stream.start(observations.sample())
        for step in range(steps):
            masked = agent.action_space == FIVE and step > steps / 2
            stream.step(observations.sample(), random.normal(), mask=np.arange(5) != step % 5 if masked else None)


@pytest.mark.parametrize(
    ("algorithm", "observations"),
    [
        *((name, LINE) for name in ("adaaddpg", "addpg", "ddpg", "redq-ddpg", "adaeq-ddpg")),
        *((name, LINE) for name in ("adqn", "ebql-dqn", "softmax-dqn", "weighted-double-dqn", "self-correcting-dqn")),
        *(("adaadqn", space) for space in (MIXED, GRID, FRAMES)),
        ("adaaddpg", GRID),
    ],
    ids=lambda value: value if isinstance(value, str) else str(value.shape),
)
def test_graphed_and_eager_updates_agree(gpu, tmp_path, algorithm, observations):
    actions, saved = PUSH if "ddpg" in algorithm else FIVE, []
    # Adam's usual epsilon would blow rounding errors in tiny gradients up to whole steps.
    settings = SMALL | {"updates_per_step": 3, "replay_size": 30, "schedule_steps": 60, "optimiser_epsilon": 1e-2}
    settings |= {"precision": "float32", **({"target_period": 7} if actions is FIVE else {})}
    for name in ("eager", "graphed"):
        given = settings | {"cuda_graphs": name == "graphed"}
        agent = gpu.create(name, algorithm, observations, actions, seed=0, settings=given)
        before = saved_arrays(tmp_path, agent, "policy")
        teach(agent, 40)
        saved.append(saved_arrays(tmp_path, agent, "policy"))
    assert agent.stats().updates == 72
    eager, graphed = (
        np.concatenate([(after[name] - before[name]).ravel() for name in before if not name.startswith("features")])
        for after in saved
    )
    assert np.linalg.norm(graphed - eager) < 0.02 * np.linalg.norm(eager)


@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_daemon_on_cuda_learns_and_serves(tmp_path, algorithm, actions, recipe):
    with Daemon(tmp_path, "--device", "cuda") as daemon, daemon.connect() as host:
        assert daemon.events("listening")[0]["device"] == "cuda"
        learn_two_step_task(host, algorithm, actions, recipe)


def test_without_a_compiler_training_is_eager_and_says_why(tmp_path):
    broken = {"CC": "false", "TRITON_CACHE_DIR": str(tmp_path)}
    flags = "--env", "CartPole-v1", "--steps", 1100, "--eval-episodes", 0, "--device", "cuda", "--json"
    done = run("harness", "train", *flags, env=broken)
    assert "Triton cannot run here" in done.stderr
    assert json.loads(done.stdout)["updates"] == 25


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_save_moves_between_gpu_and_cpu(tmp_path, algorithm, actions):
    last = arrays = None
    for turn, device in enumerate(["cuda", "cpu", "cuda", "cpu"]):
        with agentd.embedded(tmp_path, device=device) as host:
            agent = host.agent("a") if turn else host.create("a", algorithm, LINE, actions, settings=SMALL)
            if last:
                assert fingerprint(agent) == last
                assert all(np.array_equal(array, arrays[name]) for name, array in saved_arrays(tmp_path, agent).items())
            feed(agent, 5, first=5 * turn)
            assert (agent.stats().updates, fingerprint(agent) != last) == (50 * turn + 34, True)
            last, arrays = fingerprint(agent), saved_arrays(tmp_path, agent)


@pytest.mark.parametrize("observations", [MIXED, GRID, FRAMES], ids=["mixed", "grid", "frames"])
def test_large_batches_on_the_gpu_match_the_cpu(gpu, tmp_path, observations):
    agent = gpu.create("a", "adaaddpg", observations, PUSH, settings=SMALL | {"hidden": [256, 256]})
    teach(agent, 30)
    agent.save()
    batch = [observations.sample() for _ in range(300)]
    with agentd.embedded(tmp_path, device="cpu") as cpu:
        actions = cpu.agent("a").act(batch)
        assert agent.act(batch) == pytest.approx(actions, abs=1e-4)
        assert agent.values(batch, actions) == pytest.approx(cpu.agent("a").values(batch, actions), abs=1e-3)


def test_learners_side_by_side_each_repeat_a_lone_run(gpu):
    def train(number):
        agent = gpu.create(f"a{number}", "adaaddpg", LINE, PUSH, seed=0, settings=SMALL | {"updates_per_step": 5})
        return feed(agent, 30).tolist(), fingerprint(agent)

    alone = train(8)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(train, range(8))) == [alone] * 8


def test_a_background_learner_acts_on_what_it_has_learned(gpu):
    agent = gpu.create("a", "adaadqn", LINE, TWO, settings=SMALL | {"pacing": "background", "max_lag": 10**6})
    before = fingerprint(agent)
    feed(agent, 30)
    wait_until(lambda: agent.stats().updates == 284 and not agent.stats().lag)
    live = fingerprint(agent)
    assert before != live == fingerprint(gpu.agent(f"a@{agent.save()}"))
