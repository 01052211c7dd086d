"""What the modules buy: users' networks and rules, encoders for parts, Gaussian actors and large actions."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import agentd
from agentd import targets
from agentd.common import plugins
from agentd_client import InvalidInput
from support import DEVICES, FAMILIES, LINE, PUSH, SMALL, TWO, feed, fingerprint, learn_two_step_task, saved_arrays

CAMERA = spaces.Dict(camera=spaces.Box(0, 255, (40, 40, 3), np.uint8), sign=LINE)


class Awkward(nn.Module):
    """With running statistics, a shared weight, a frozen one and an unused one."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.norm, self.last = nn.Linear(inputs, 32), nn.BatchNorm1d(32), nn.Linear(32, outputs)
        self.middle, self.again, self.unused = nn.Linear(32, 32), nn.Linear(32, 32), nn.Linear(1, 1)
        self.again.weight = self.middle.weight
        self.again.bias.requires_grad_(False)

    def forward(self, values):
        return self.last(self.again(self.middle(self.norm(self.first(values)).relu()).relu()).relu())


class Peeking(nn.Linear):
    """Reads a value back to the host, which no CUDA graph can."""

    def forward(self, values):
        return super().forward(values) * (1 if values.sum().item() < 1e30 else 0)


@pytest.fixture(params=DEVICES)
def host(request, tmp_path, monkeypatch):
    for shelf in (plugins.NETWORKS, plugins.ENCODERS, plugins.RULES):
        monkeypatch.setattr(shelf, "registered", {})
    agentd.register_network("awkward", Awkward)
    agentd.register_network("tanh", lambda a, b: nn.Sequential(nn.Linear(a, 32), nn.Tanh(), nn.Linear(32, b)))
    with agentd.embedded(tmp_path, device=request.param) as opened:
        yield opened


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_users_network_learns_known_values_even_under_no_grad(host, algorithm, actions):
    rates = {"learning_rate": 0.01} | ({"actor_learning_rate": 3e-3} if actions is PUSH else {})
    with torch.inference_mode():
        learn_two_step_task(host, algorithm, actions, network="tanh", **rates)


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_users_network_resumes_exactly_and_keeps_what_it_does_not_train(host, tmp_path, algorithm, actions):
    settings, state = SMALL | {"network": "awkward", "weight_decay": 0.1}, torch.get_rng_state()
    whole, parts = (host.create(name, algorithm, LINE, actions, settings=settings) for name in ("whole", "parts"))
    before = saved_arrays(tmp_path, whole, "policy")
    feed(whole, 6), feed(parts, 3), parts.save()
    with agentd.embedded(tmp_path, device=host._transport.devices.name) as restarted:
        feed(restarted.agent("parts"), 3, first=3)
    assert fingerprint(parts) == fingerprint(whole) == fingerprint(host.import_("copy", host.export("whole")))
    after, prefix = saved_arrays(tmp_path, whole, "policy"), "q.body.0" if actions is TWO else "actor.body.0"
    moved = {name.removeprefix(prefix) for name in after if not np.array_equal(after[name], before[name])}
    assert {".norm.running_mean", ".middle.weight"} <= moved and ".again.bias" not in moved
    assert f"{prefix}.again.weight" not in after
    assert torch.equal(torch.get_rng_state(), state)


def test_a_network_that_no_graph_can_hold_still_learns(host):
    agentd.register_network("peeking", Peeking)
    agent = host.create("a", "dqn", LINE, TWO, settings=SMALL | {"network": "peeking", "learning_rate": 0.03})
    teach(agent, lambda sign: [sign], lambda sign, action: float(action == (sign > 0)), 200)
    assert agent.act([[-1], [1]]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("algorithm", "twin", "rule"),
    [
        ("dqn", "ddqn", lambda values: values.target[0].gather(1, values.online[0].argmax(1, keepdim=True))[:, 0]),
        ("ddpg", "averaged-ddpg", lambda values: targets.averaged(values.target + 0 * values.online)),
    ],
)
def test_a_users_rule_gives_the_run_of_its_built_in_twin(host, algorithm, twin, rule):
    agentd.register_rule("mine", rule)
    actions = TWO if algorithm == "dqn" else PUSH
    agents = [host.create(name, name, LINE, actions, settings=SMALL) for name in (f"mine-{algorithm}", twin)]
    for agent in agents:
        feed(agent, 5)
    assert fingerprint(agents[0]) == pytest.approx(fingerprint(agents[1]), abs=1e-5)
    assert f"mine-{algorithm}" in [row.name for row in host.algorithms()]


def test_a_users_encoder_sees_the_observations_own_shape(host):
    seen = []

    class Eyes(nn.Module):
        def forward(self, observation):
            seen.append(observation)
            return observation["sign"]

    agentd.register_encoder("eyes", lambda space: Eyes())
    space = spaces.Dict(camera=spaces.Box(0, 255, (3, 40, 44), np.uint8), sign=LINE, which=spaces.Discrete(3))
    observation = space.sample()
    host.create("a", "dqn", space, TWO, settings=SMALL | {"encoder": "eyes"}).act([observation])
    assert seen[-1]["camera"][0].cpu().numpy() == pytest.approx(observation["camera"] / 255)
    assert seen[-1]["which"][0].tolist() == np.eye(3)[observation["which"]].tolist()


@pytest.mark.parametrize(
    ("factory", "words"),
    [
        (lambda inputs, outputs: None, "'bad' gave a NoneType"),
        (lambda inputs, outputs: nn.Linear(inputs, 7), r"gave \(2, 7\).*must give \(2, 2\)"),
        (lambda inputs: None, "'bad' failed: TypeError"),
    ],
)
def test_a_faulty_network_is_refused_by_name(host, factory, words):
    agentd.register_network("bad", factory)
    with pytest.raises(InvalidInput, match=words):
        host.create("a", "dqn", LINE, TWO, settings={"network": "bad"})


def teach(agent, observe, pay, episodes):
    with agent.stream(learn=True) as stream:
        for sign in np.random.default_rng(0).choice([-1.0, 1.0], episodes):
            stream.step(observe(sign), pay(sign, stream.start(observe(sign))), True)


@pytest.mark.parametrize(("algorithm", "actions"), FAMILIES)
def test_a_camera_in_a_dict_gets_convolutions_and_is_joined_with_the_rest(host, tmp_path, algorithm, actions):
    """The right action is whether the bright half of the picture agrees with the sign."""
    settings = SMALL | {"hidden": [32], "learning_rate": 2e-3, "schedule_steps": 500, "learning_starts": 100}
    settings |= {"actor_learning_rate": 1e-3, "policy_delay": 1} if actions is PUSH else {}
    agent = host.create("a", algorithm, CAMERA, actions, settings=settings)
    cases = []
    for side, sign in [(0, -1), (0, 1), (1, -1), (1, 1)]:
        camera = np.zeros((40, 40, 3), np.uint8)
        camera[:, 20 * side : 20 * side + 20] = 255
        cases.append(({"camera": camera, "sign": [sign]}, side == (sign > 0)))
    with agent.stream(learn=True) as stream:
        for observation, right in cases * 125:
            action = stream.start(observation)
            push = float(action[0]) if actions is PUSH else 2.0 * action - 1
            stream.step(observation, push if right else -push, True)
    observations, rights = zip(*cases, strict=True)
    assert (agent.act(list(observations)).ravel() > 0).tolist() == list(rights)
    assert max(array.size for array in saved_arrays(tmp_path, agent, "policy").values()) < 80_000


@pytest.mark.parametrize("algorithm", ["adaaddpg", "sac"])
@pytest.mark.slow
def test_a_gaussian_actor_finds_the_best_action_and_keeps_its_target_entropy(host, algorithm):
    settings = SMALL | {"hidden": [32, 32], "batch_size": 64, "actor": "gaussian", "schedule_steps": 1500}
    settings |= {"learning_rate": 0.01, "actor_learning_rate": 3e-3, "policy_delay": 1, "target_entropy": -0.5}
    agent, tried = host.create("a", algorithm, LINE, PUSH, settings=settings), []
    teach(agent, lambda sign: [sign], lambda sign, a: tried.append(a[0] - sign / 3) or 1 - tried[-1] ** 2, 1500)
    actions = agent.act([[-1], [1]])
    assert actions.ravel() == pytest.approx([-1 / 3, 1 / 3], abs=0.07)
    assert agent.values([[-1], [1]], actions) == pytest.approx([1, 1], abs=0.03)
    # A normal distribution of that entropy has this deviation.
    assert np.std(tried[-400:]) == pytest.approx(np.exp(-0.5) / np.sqrt(2 * np.pi * np.e), rel=0.2)


def test_sacs_values_include_its_entropy(host):
    """The first step leads to one that pays 1. A temperature that hardly moves makes the soft value known."""
    settings = SMALL | {"hidden": [32, 32], "batch_size": 64, "gamma": 1, "polyak": 0.1, "schedule_steps": 1000}
    settings |= {"reward_scale": 1, "temperature": 1, "target_entropy": 0.69, "actor_learning_rate": 3e-3}
    agent = host.create("a", "sac", LINE, PUSH, settings=settings | {"learning_rate": 2e-3})
    with agent.stream(learn=True) as stream:
        for _ in range(500):
            stream.start([0]), stream.step([1], 0), stream.step([1], 1, True)
    temperature = np.exp(saved_arrays(host._transport.store.root, agent)["temperature.value"].item())
    # A squashed Gaussian's entropy is at most 0.684.
    assert agent.values([[0], [1]], [[0], [0]]) == pytest.approx([1 + 0.684 * temperature, 1], rel=0.08)


@pytest.mark.parametrize("counts", [[5] * 8, [5, 2, 7, 5, 5, 5, 5, 5]], ids=["even", "uneven"])
@pytest.mark.slow
def test_an_action_with_too_many_combinations_is_learned_by_branches(host, counts):
    best = {-1: np.arange(8) % 2, 1: np.array(counts) - 1}
    settings = SMALL | {"hidden": [32], "batch_size": 64, "learning_rate": 0.01, "schedule_steps": 2000}
    agent = host.create("a", None, LINE, spaces.MultiDiscrete(counts), settings=settings)
    teach(agent, lambda sign: [sign], lambda sign, action: (action == best[sign]).sum(), 2000)
    assert agent.act([[-1], [1]]).tolist() == [best[-1].tolist(), best[1].tolist()]
    assert agent.values([[1], [1]], [best[1], best[1] * (np.arange(8) < 3)]) == pytest.approx([8, 3], abs=0.2)
