"""What the harness makes of the things that simulators really do."""

import json
import shlex
import sys

import gymnasium as gym
import numpy as np
import pytest

import simulators
import support
from agentd.common import importing
from agentd_client import AgentError, InvalidInput
from environment_servers import EnvironmentServer
from harness.envs.task import Task
from harness.experiments.compare import design, job, planning, records
from harness.running import evaluation, training
from support import invoke

FILE = simulators.__file__
SETTINGS = {"hidden": [8], "batch_size": 8, "learning_starts": 1000, "replay_size": 2000, "gamma": 0.5}
LEARNER = ["--algo", "dqn", "--steps", 40, *(f"--set={key}={value}" for key, value in SETTINGS.items())]
FLATTEN = "gymnasium.wrappers:FlattenObservation"


def task_of(name, *wrappers, history=None, max_steps=None, **arguments):
    return Task.named(f"{FILE}:{name}", arguments, max_steps, wrappers, history)


@pytest.fixture
def play(host, name):
    """Trains a little, and then scores."""

    def run(task, watchers=(), **options):
        plan = training.Plan(task, name, "dqn", settings=SETTINGS, steps=40, evaluation_episodes=1, **options)
        trained = training.train(host, plan, watchers, lambda: False)
        with task.instances(1) as envs:
            return trained, evaluation.evaluate(host.agent(name), task, envs, 2, 0, lambda: None)

    return run


embedded = pytest.mark.parametrize("transport", ["embedded"])


@pytest.mark.parametrize(
    ("task", "source"),
    [
        (task_of("ByInfo", history=2), 'info["action_mask"]'),
        (task_of("ByMethod"), "action_masks()"),
        (task_of("ByMethod", "gymnasium.wrappers:RecordEpisodeStatistics", history=2), "action_masks()"),
        (task_of("ByObservation"), 'observation["action_mask"]'),
        (task_of("ByObservation", FLATTEN), 'observation["action_mask"]'),
        (task_of("ByObservation", history=3), 'observation["action_mask"]'),
    ],
)
def test_masks_are_found_obeyed_and_named(play, host, name, task, source):
    trained, scored = play(task)
    assert (trained.mask_source, scored.mask_source, scored.returns) == (source, source, [5, 5])
    assert host.agent(name).spec.labels["mask"] == source


@embedded
@pytest.mark.parametrize(
    ("task", "length"),
    [
        (task_of("paid_at_the_end"), 5),
        (task_of("paid_at_the_end", max_steps=8), 8),
        (task_of("endless", f"{FILE}:PaysAtTheEnd,prize=20", history=2), 5),
        (task_of("Counter", f"{FILE}:PaysAtTheEnd", length=-1, max_steps=4), 4),
    ],
)
def test_a_wrapper_sees_the_time_limit(play, task, length):
    trained, scored = play(task)
    assert (trained.recent_return, trained.evaluations[0].mean_return) == (20, 20)
    assert (scored.returns, scored.lengths) == ([20, 20], [length] * 2)


@embedded
def test_play_runs_past_the_limit_under_wrappers_that_cannot_notice(play):
    _, scored = play(task_of("endless", FLATTEN, history=2))
    assert (scored.returns, scored.bias.steps) == ([15, 15], 10)


def test_history_keeps_each_observation_of_a_reused_buffer():
    with task_of("Counter", history=3).instances(1) as (env,):
        env.reset(0)
        assert [env.step(0)[0].ravel().tolist() for _ in range(2)] == [[0, 0, 1], [0, 1, 2]]


@embedded
@pytest.mark.parametrize(
    ("kind", "mode", "masks"),
    [
        ("sync", "NextStep", "ByMethod"),
        ("wrapped", "NextStep", "ByMethod"),
        ("wrapped", "SameStep", "ByInfo"),
        ("wrapped", "Disabled", "ByObservation"),
    ],
)
def test_a_vector_environment_trains_and_is_scored(play, kind, mode, masks):
    trained, scored = play(task_of("vector", kind=kind, mode=mode, masks=masks, history=2))
    assert (trained.steps, trained.repeatable, scored.seed, scored.returns) == (40, True, 0, [4, 4])
    # Every lane's episodes count, each at its own length.
    assert trained.recent_return == pytest.approx(35 / 13 if mode == "NextStep" else 36 / 13, abs=0.1)


def test_an_idle_lane_obeys_a_mask_of_each_dimension():
    taken = []

    class Dials(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.MultiDiscrete([3, 4])

        def reset(self, *, seed=None, options=None):
            return 0, {"action_mask": np.int8([0, 0, 1, 0, 1, 0, 0])}

        def step(self, action):
            taken.append(action.tolist())
            return 0, 0.0, True, False, {}

    with Task("dials").build(gym.vector.SyncVectorEnv([Dials, Dials])) as env:
        env.reset(seed=0)
        env.step(np.array([2, 1]))
    assert taken == [[2, 1], [2, 1]]


@embedded
@pytest.mark.parametrize(("lanes", "max_steps"), [(1, None), (2, None), (3, 7)])
def test_a_vector_environment_with_no_single_ones_inside(play, lanes, max_steps):
    trained, scored = play(task_of("native_vector", lanes=lanes, max_steps=max_steps))
    assert trained.repeatable and scored.returns == scored.lengths and min(scored.lengths) > 5


@embedded
@pytest.mark.parametrize("fault", ["random observation", "random reward", "boxed reward"])
def test_the_seed_is_checked(play, fault):
    trained, scored = play(task_of("Faulty", fault=fault))
    assert (trained.repeatable, scored.seed) == ((True, 0) if fault == "boxed reward" else (False, None))


@embedded
@pytest.mark.parametrize("wrappers", [(), ("gymnasium.wrappers:TimeLimit,max_episode_steps=9", FLATTEN)])
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("exits", r"step failed: it called sys.exit\(0\) \(.*simulators.py:\d+\)"),
        ("exits when made", r"cannot make .* sys.exit\(0\)"),
        ("no spaces", "has no observation_space; set self.observation_space"),
        ("no info", r"no info.* return \(observation, info\)"),
        ("four values", r"returned 4 values; return \(observation, reward, terminated, truncated, info\)"),
        ("two rewards", "the reward array.* return one number"),
        ("two endings", "terminated=array.* one bool"),
        ("no step info", "None as its info"),
        ("wrong shape", "the environment gave .* shape"),
        (None, r"takes no seed; write reset\(self, \*, seed=None"),
    ],
)
def test_a_broken_contract_is_named_with_its_remedy(play, fault, words, wrappers):
    with pytest.raises(AgentError, match=words):
        play(task_of("Faulty", *wrappers, fault=fault) if fault else task_of("TakesNoSeed", *wrappers))


@embedded
def test_a_failing_close_loses_no_result(play, capsys):
    assert play(task_of("Faulty", fault="close"))[1].returns == [3, 3]
    assert capsys.readouterr().err.count("close failed: OSError: the licence server is gone") == 1


@embedded
@pytest.mark.parametrize("late", [False, True])
def test_training_goes_on_when_only_one_instance_may_run(host, name, tmp_path_factory, late):
    notes, watcher = [], training.Watcher()
    watcher.noted = notes.append
    task = task_of("Alone", path=str(tmp_path_factory.mktemp("alone") / "port"), late=late)
    plan = training.Plan(task, name, "dqn", settings=SETTINGS, steps=40, evaluate_every=10)
    trained = training.train(host, plan, [watcher], lambda: False)
    assert [(checkup.steps, checkup.mean_return) for checkup in trained.evaluations] == [(40, 6)]
    assert len(notes) == 1 and "Address already in use" in notes[0]


def test_asking_for_two_such_instances_gives_the_flag(tmp_path_factory):
    task = task_of("Alone", path=str(tmp_path_factory.mktemp("alone") / "port"))
    with pytest.raises(AgentError, match=r"already in use.* --envs 1"), task.instances(2):
        pass


def test_a_factory_must_not_hand_out_one_instance_twice():
    with pytest.raises(AgentError, match=r"already in use.* --envs 1"), task_of("the_one").instances(2):
        pass


def test_prints_stay_off_standard_output(daemon, name):
    flags = "--env", f"{FILE}:Noisy", "--agent", name, "--server", daemon.address, "--json"
    done = support.run("harness", "train", *flags, *LEARNER)
    assert json.loads(done.stdout)["steps"] == 40
    assert {"made", "from Python", "from C", "at exit"} <= set(done.stderr.splitlines())


def test_the_printed_command_carries_the_wrappers(name):
    wrapping = "--wrapper", f"{FILE}:PaysAtTheEnd,prize=7", "--wrapper", FLATTEN, "--history", 2
    common = "--env", f"{FILE}:endless", "--agent", name
    command = json.loads(invoke("train", *common, *wrapping, *LEARNER, "--json"))["eval_command"]
    assert set(json.loads(invoke(*shlex.split(command)[1:], "--json"))["returns"]) == {7}
    with pytest.raises(InvalidInput, match=r"made for --env .*endless --wrapper .*prize=7 .* --history 2"):
        invoke("eval", *common)


@embedded
def test_a_served_environment_passes_the_same_door(play, tmp_path):
    flags = "--env", f"{FILE}:ByMethod", "--wrapper", "gymnasium.wrappers:TimeLimit,max_episode_steps=3"
    with EnvironmentServer(tmp_path, *flags, "--wrapper", f"{FILE}:PaysAtTheEnd", "--history", 2) as server:
        trained, scored = play(Task.named(server.url, wrappers=[FLATTEN]))
    assert (trained.recent_return, trained.repeatable, scored.returns) == (20, True, [20, 20])


def test_a_comparison_takes_wrappers_from_its_file(tmp_path, monkeypatch):
    # A job sets these for its whole process.
    for variable in job.ONE_THREAD:
        monkeypatch.setenv(variable, "1")
    (tmp_path / "pay.py").write_text("from simulators import PaysAtTheEnd")
    (tmp_path / "study.toml").write_text(f"""
        env = ["{FILE}:endless", {{ name = "{FILE}:endless", wrapper = [], history = 3 }}]
        wrapper = "pay.py:PaysAtTheEnd,prize=7"
        algo = "dqn"
    """)
    flags = {"steps": 10, "episodes": 1, "eval_episodes": 0, "settings": SETTINGS}
    cells = planning.plan(design.read(tmp_path / "study.toml", flags), "cpu", True).cells
    jobs = [job.Job(cell, 0, planning.sources_of(cell.setup.task)) for cell in cells]
    # As on another node: the wrapper's file must come with the job.
    (tmp_path / "pay.py").unlink()
    importing._import_file.cache_clear()
    made = [job.run(each) for each in jobs]
    assert [json.loads(files[records.RESULT])["score"] for files in made] == [7, 15]
    wrapped, stacked = (json.loads(files["run.json"])["stretches"][0]["env_args"] for files in made)
    assert wrapped["--wrapper"][0].endswith("/pay.py:PaysAtTheEnd,prize=7") and stacked == {"--history": 3}


def test_an_invisible_fault_in_a_comparisons_file_is_shown(tmp_path):
    (tmp_path / "study.toml").write_text('algo = "dqn"\nseeds =\xa05\n', "utf-8")
    with pytest.raises(InvalidInput, match=r"line 2.*'seeds =\\xa05'"):
        design.read(tmp_path / "study.toml", {})


@pytest.mark.parametrize(
    ("wrapper", "words"),
    [
        ("FlattenObservation", "takes module:Class"),
        ("no_such_module:Wrapper", "there is no module no_such_module"),
        ("gymnasium.wrappers:Flatten", "defines no function or class 'Flatten'"),
        (f"{FLATTEN},colour=red", "cannot apply --wrapper .*colour"),
        ("builtins:id", "not a gymnasium.Env"),
    ],
)
def test_a_bad_wrapper_is_named(wrapper, words):
    with pytest.raises(AgentError, match=words):
        task_of("Counter", wrapper).make()


def test_a_text_part_is_named_and_the_way_out_works():
    with pytest.raises(InvalidInput, match="part 'mission'") as refused:
        task_of("Instructed").make()
    (wrapper,) = shlex.split(str(refused.value).partition("--wrapper")[2])
    assert list(task_of("Instructed", wrapper).make().observation_space) == ["image", "place"]


def test_minigrid_needs_no_file():
    pytest.importorskip("minigrid")
    env = Task.named("MiniGrid-Empty-5x5-v0", wrappers=["minigrid.wrappers:ImgObsWrapper"]).make()
    assert env.reset(0)[0].shape == (7, 7, 3)


@pytest.mark.parametrize(("package", "marked"), [("warehouse", True), ("depot", False), ("json", True)])
def test_a_file_in_a_package_may_import_relatively(tmp_path, monkeypatch, package, marked):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (folder := tmp_path / package).mkdir()
    (folder / "sizes.py").write_text("LENGTH = 7")
    (folder / "env.py").write_text("import support\nfrom .sizes import LENGTH\nEnv = lambda: support.Counter(LENGTH)")
    if marked:
        (folder / "__init__.py").write_text("from . import sizes")
    assert Task(f"{folder}/env.py:Env").build().unwrapped._length == 7
    assert sys.modules["json"] is json


@pytest.mark.parametrize("identifier", ["BreakoutNoFrameskip-v4", "ale_py:Pong-v4", "ALE/Backgammon-v5"])
def test_every_kind_of_atari_id_is_preprocessed(identifier):
    pytest.importorskip("ale_py")
    task = Task.named(identifier)
    with task.instances(1) as (env,):
        assert (env.reset(0)[0].shape, env.limit, task.settings) == ((4, 84, 84), 27_000, {"clip_rewards": True})


def test_import_takes_short_names_and_wrappers(tmp_path):
    sb3 = pytest.importorskip("stable_baselines3")
    from typer.testing import CliRunner

    from agentd.cli import app

    env = Task.named("pixelcopter", wrappers=["gymnasium.wrappers:TimeAwareObservation"], history=2).build()
    sb3.DQN("MlpPolicy", env, buffer_size=10, policy_kwargs={"net_arch": [4]}).save(tmp_path / "model")
    flags = ["--env", "pixelcopter", "--wrapper", "gymnasium.wrappers:TimeAwareObservation", "--history", "2"]
    CliRunner().invoke(app, ["import", f"{tmp_path}/model.zip", "--name", "copter", *flags], catch_exceptions=False)
    assert json.loads(invoke("eval", *flags, "--agent", "copter", "--episodes", 1, "--json"))["lengths"][0] > 0
