"""`harness serve-env` under dm_env_rpc's own compliance suite and client, and `RemoteEnv` against local episodes."""

import contextlib
import copy
import json

import grpc
import gymnasium as gym
import numpy as np
import pytest
from dm_env_rpc.v1 import compliance, connection, dm_env_adaptor, error, tensor_spec_utils
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1.tensor_utils import pack_tensor
from gymnasium.utils.env_checker import check_env, data_equivalence

import environment_servers
from agentd_client import InvalidInput
from environment_servers import EnvironmentServer, medley
from harness.envs.remote import RemoteEnv
from harness.envs.remote.specs import specs_of, wire_known
from support import invoke

BAD_SETTINGS = {"env": pack_tensor("os:system"), "seed": pack_tensor(-1)}


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    with EnvironmentServer(tmp_path_factory.mktemp("hopper"), "--env", "hopper") as server:
        yield server


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    flags = "--env", f"{environment_servers.__file__}:medley", "--env-arg", "render_mode=rgb_array"
    with EnvironmentServer(tmp_path_factory.mktemp("medley"), *flags) as server:
        yield server


@contextlib.contextmanager
def connected(server):
    with grpc.insecure_channel(server.address) as channel:
        yield connection.Connection(channel)


class InAWorld:
    """What the suite's classes ask of a server."""

    SERVER = "mixed"
    connection = world_name = specs = None
    required_world_settings = property(lambda self: {})
    invalid_world_settings = invalid_join_settings = BAD_SETTINGS
    has_multiple_world_support = True

    @pytest.fixture(autouse=True)
    def _world(self, request):
        with connected(request.getfixturevalue(self.SERVER)) as self.connection:
            self.world_name = self.connection.send(pb.CreateWorldRequest()).world_name
            yield

    def join(self):
        # With this seed, neither environment ends at its first action.
        request = pb.JoinWorldRequest(world_name=self.world_name, settings={"seed": pack_tensor(1)})
        return self.connection.send(request).specs


class TestCreateDestroyWorld(InAWorld, compliance.CreateDestroyWorld):
    pass


class TestJoinLeaveWorld(InAWorld, compliance.JoinLeaveWorld):
    pass


class TestReset(InAWorld, compliance.Reset):
    join_world = InAWorld.join


class TestResetWorld(InAWorld, compliance.ResetWorld):
    pass


class TestStep(InAWorld, compliance.Step):
    def setUp(self):
        super().setUp()
        self.specs = self.join()

    @property
    def required_actions(self):
        return {
            uid: pack_tensor(np.full(spec.shape, tensor_spec_utils.bounds(spec).max))
            for uid, spec in self.specs.actions.items()
        }


class TestHopperStep(TestStep):
    SERVER = "hopper"


def episodes(env, count):
    """All that the environment gives, but for the info that stays on a server."""
    actions, seen = copy.deepcopy(env.action_space), []
    actions.seed(0)
    for episode in range(count):
        observation, info = env.reset(seed=None if episode % 2 else episode)
        seen.append((observation, 0.0, False, False, info.get("action_mask")))
        while not any(seen[-1][2:4]):
            observation, reward, terminated, truncated, info = env.step(actions.sample())
            seen.append((observation, float(reward), bool(terminated), truncated, info.get("action_mask")))
    return seen


def test_every_space_mask_and_ending_equals_the_local_one(mixed):
    local = medley(render_mode="rgb_array")
    with RemoteEnv(mixed.url, render_mode="rgb_array") as remote:
        assert (remote.observation_space, remote.action_space) == (local.observation_space, local.action_space)
        assert list(remote.observation_space) == list(local.observation_space)
        expected = episodes(local, 30)
        assert {step[2:4] for step in expected} == {(False, False), (True, False), (False, True), (True, True)}
        assert data_equivalence(episodes(remote, 30), expected, exact=True)
        assert data_equivalence(remote.render(), local.render(), exact=True)


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec|unconventional)")
def test_hopper_equals_the_local_one_and_passes_gymnasiums_checks(hopper):
    with RemoteEnv(hopper.url) as remote:
        assert data_equivalence(episodes(remote, 4), episodes(gym.make("Hopper-v5"), 4), exact=True)
        check_env(remote)


def test_a_refused_action_changes_nothing(hopper):
    with RemoteEnv(hopper.url) as env:
        with pytest.raises(gym.error.ResetNeeded):
            env.step([0, 0, 0])
        env.reset(seed=0)
        expected = env.step([0, 0, 0])
        env.reset(seed=0)
        for action in ([0, 0, 1.5], np.full(3, np.nan, np.float32), [0, 0]):
            with pytest.raises(InvalidInput, match="action"):
                env.step(action)
        assert data_equivalence(env.step([0, 0, 0]), expected, exact=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_arrays_that_are_copied_whole_make_ordinary_tensors(dtype):
    observations, actions = gym.spaces.Box(0, 255, (90, 2), dtype), gym.spaces.Box(-1, 1, (2,))
    codec = wire_known(specs_of(observations, actions), observations, actions).observation
    observation, tensors = observations.sample(), pb.StepResponse().observations
    codec.write(tensors, observation)
    assert tensors[1] == pack_tensor(observation)
    assert data_equivalence(codec.read_observation(tensors), observation, exact=True)


def test_a_client_chooses_only_a_seed(hopper):
    with pytest.raises(InvalidInput, match="no setting 'xml_file'"):
        RemoteEnv(hopper.url, settings={"xml_file": "other.xml"})
    with pytest.raises(InvalidInput, match="render_mode=rgb_array"):
        RemoteEnv(hopper.url, render_mode="rgb_array")


def test_the_standard_client_gets_the_seeded_episode(hopper):
    with connected(hopper) as link:
        env, _ = dm_env_adaptor.create_and_join_world(link, {"seed": 7}, {})
        assert env.reset().observation["observation"].tolist() == gym.make("Hopper-v5").reset(seed=7)[0].tolist()


def test_the_standard_client_validates_cartpole_and_wrappers_change_its_digest(tmp_path):
    digests = set()
    for flags in ([], ["--wrapper", "gymnasium.wrappers:FlattenObservation"]):
        with EnvironmentServer(tmp_path, "--env", "CartPole-v1", *flags) as server, connected(server) as link:
            env, _ = dm_env_adaptor.create_and_join_world(link, {}, {})
            for step in (env.reset(), env.step({"action": 1})):
                assert step.observation.keys() == {"observation", "action_mask", "action_mask_form"}
                for key, spec in env.observation_spec().items():
                    spec.validate(step.observation[key])
            with RemoteEnv(server.url) as remote:
                digests.add(remote.description.arguments_digest)
    assert len(digests) == 2


def test_the_standard_clients_specs_fit_its_observations_with_and_without_a_mask(mixed):
    with connected(mixed) as link:
        name = link.send(pb.CreateWorldRequest(settings={"seed": pack_tensor(0)})).world_name
        specs = link.send(pb.JoinWorldRequest(world_name=name)).specs
        env, forms = dm_env_adaptor.DmEnvAdaptor(link, specs, nested_tensors=False), set()
        for _ in range(12):
            observation = env.reset().observation
            for key, spec in env.observation_spec().items():
                spec.validate(observation[key])
            forms.add((int(observation["action_mask_form"]), *observation["action_mask"].tolist()))
    assert forms == {(0, 1, 1, 1, 1), (1, 1, 0, 0, 1), (2, 0, 1, 0, 0)}


@pytest.mark.parametrize(
    ("space", "mask", "received"),
    [
        (gym.spaces.Discrete(3), [1, 1, 1], np.int8([1, 1, 1])),
        (gym.spaces.MultiDiscrete([2, 3]), [0, 1, 1, 1, 0], (np.int8([0, 1]), np.int8([1, 1, 0]))),
        (gym.spaces.MultiBinary(3), np.int8([0, 1, 2]), np.int8([0, 1, 2])),
        (gym.spaces.MultiBinary(30), np.int8([0, 1, 2] * 10), np.int8([0, 1, 2] * 10)),
        (
            gym.spaces.Dict(a=gym.spaces.Box(0, 1), b=gym.spaces.Discrete(2), c=gym.spaces.MultiBinary(2)),
            {"b": [0, 1]},
            {"a": None, "b": np.int8([0, 1]), "c": np.int8([2, 2])},
        ),
    ],
)
def test_a_mask_arrives_in_gymnasiums_form(space, mask, received):
    codec, tensors = wire_known(specs_of(space, space), space, space).mask, pb.StepResponse().observations
    codec.write(tensors, mask)
    assert data_equivalence(codec.read(tensors), {"action_mask": received}, exact=True)


def test_a_world_has_one_player_and_outlives_its_creator_while_it_has(mixed):
    with connected(mixed) as player:
        with connected(mixed) as creator:
            name = creator.send(pb.CreateWorldRequest()).world_name
            player.send(pb.JoinWorldRequest(world_name=name))
            for request in (pb.JoinWorldRequest, pb.ResetWorldRequest, pb.DestroyWorldRequest):
                with pytest.raises(error.DmEnvRpcError, match="another connection"):
                    creator.send(request(world_name=name))
        with pytest.raises(error.DmEnvRpcError, match="leave"):
            player.send(pb.DestroyWorldRequest(world_name=name))
        assert player.send(pb.StepRequest()).state == pb.RUNNING


def test_eval_finds_the_shipped_policy_and_runs_past_the_limit(hopper):
    local, remote = (
        json.loads(invoke("eval", "--env", env, "--episodes", 1, "--json")) for env in ("hopper", hopper.url)
    )
    assert remote == local | {"env": hopper.url, "served": "hopper"}
    assert remote["shipped"] and remote["lengths"] == [remote["bias"]["steps"]] == [1000]
