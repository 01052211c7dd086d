"""Holds each update, compiled and by autograd, to the same one written out with torch's own layers and optimisers."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.nn import functional

import agentd
from agentd.algorithms.blueprints import resolve
from agentd.kernels import HOST, Kernels
from agentd.kernels.vectors import HAS_FIXED_POINT
from agentd.networks.encoding import Encoding
from agentd.networks.features import Features
from agentd.replay.sampling import DeviceDraws
from agentd.replay.transitions import Trail, Transitions
from agentd_client import Episode
from agentd_client.records import AgentSpec
from support import PUSH, TWO, feed, saved_arrays

VECTOR, GRID = spaces.Box(-1, 1, (5,)), spaces.Box(0, 1, (6, 6, 4), bool)
IMAGE = spaces.Box(0, 255, (44, 44, 2), np.uint8)
DEVICES = ["compiled", "autograd", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("eager", "graphs"))]


class Reference:
    def __init__(self, weights):
        self.layers = weights.template.architecture.layers
        self.arrays = {name: array.cpu().clone().requires_grad_() for name, array in weights.parameters.items()}
        self.members, self.fits = weights.members, []

    def __call__(self, inputs, extra=None):
        return torch.stack([self._member(member, inputs, extra) for member in range(self.members)])

    def _member(self, member, x, extra):
        for index, layer in enumerate(self.layers):
            own = {name.split(".")[1]: a[member] for name, a in self.arrays.items() if name.startswith(f"{index}.")}
            if layer.convolution:
                filters, size, stride = layer.convolution
                kernel = own["weight"].view(size, size, -1, filters).permute(3, 2, 0, 1)
                x = functional.conv2d(x.view(-1, *layer.image).permute(0, 3, 1, 2), kernel, own["bias"], stride)
                x = x.permute(0, 2, 3, 1).flatten(1)
            else:
                x, extra = x if extra is None else torch.cat([x, extra], 1), None
                x = functional.linear(x, own["weight"].T, own["bias"])
            if "gain" in own:
                x = functional.layer_norm(
                    x.reshape(-1, len(own["gain"])), own["gain"].shape, own["gain"], own["shift"]
                ).view_as(x)
            x = x.relu() if layer.hidden else x
        return x

    def optimiser(self, settings, rate):
        common = {"lr": rate, "eps": settings.optimiser_epsilon}
        if settings.optimiser == "adam":
            return torch.optim.AdamW(self.arrays.values(), weight_decay=settings.weight_decay, **common)
        centred = settings.optimiser == "centred-rmsprop"
        return torch.optim.RMSprop(self.arrays.values(), alpha=settings.square_decay, centered=centred, **common)

    def descend(self, optimiser, loss, settings):
        optimiser.zero_grad()
        loss.backward(inputs=list(self.arrays.values()))
        if settings.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(self.arrays.values(), settings.max_gradient_norm)
        optimiser.step()

    def share(self, settings):
        """After `descend`. Layer 1 gets a further input for each filter: its sum over the grid, less the usual sum."""
        weight, bias = self.arrays["1.weight"], self.arrays["1.bias"]
        summed = weight.grad[0].unflatten(0, (-1, self.layers[0].outputs)).sum(0)
        if not self.fits:
            self.step = torch.zeros_like(summed)
            rate = settings.learning_rate * settings.shared_rate
            self.sharer = torch.optim.Adam([self.step], rate, eps=settings.optimiser_epsilon)
        self.fits = [0.97 * fit for fit in self.fits] + [torch.cat([summed, bias.grad]) @ bias.grad[0]]
        usual = sum(self.fits)[:-1] / sum(self.fits)[-1]
        self.step.zero_().grad = summed - usual[:, None] * bias.grad
        self.sharer.step()
        weight.data += self.step.repeat(self.layers[0].positions, 1)
        bias.data -= usual @ self.step

    def move_towards(self, other, share):
        for name, array in self.arrays.items():
            array.data.lerp_(other.arrays[name].data, share)

    def check(self, weights):
        for name, array in self.arrays.items():
            torch.testing.assert_close(weights.parameters[name].cpu(), array.detach(), rtol=1e-3, atol=3e-6)


@pytest.fixture(params=DEVICES)
def make_learner(request):
    on_gpu = request.param in ("eager", "graphs")

    def make(algorithm, recipe, observations, actions, **settings):
        # Adam's usual epsilon would blow rounding errors in tiny gradients up to whole steps.
        settings |= {"hidden": [64, 20], "batch_size": 19, "final_rate_fraction": 1, "optimiser_epsilon": 1e-3}
        settings |= {"normalise_observations": False, "replay_size": 50, "cuda_graphs": request.param == "graphs"}
        settings |= {"precision": "float32", "accelerate": request.param != "autograd"}
        _, kind, blueprint = resolve(AgentSpec(algorithm, observations, actions, 1, recipe, settings))
        learner = kind(blueprint, torch.device("cuda" if on_gpu else "cpu"))
        observations.seed(0), actions.seed(0)
        before, after, taken = (np.array([s.sample() for _ in range(50)]) for s in (*[observations] * 2, actions))
        rewards = np.random.default_rng(0).normal(0, 3, 50)
        learner.observe(Transitions([before], taken, rewards, [after], rewards > 2, None, [Trail()] * 50))
        learner.update(0)  # fits the reward scale
        return learner

    return make


def on_cpu(array):
    return torch.as_tensor(array).cpu().clone()


def next_batch(learner):
    """The batch that the next update will draw, and its generator as it then stands."""
    random = copy.deepcopy(learner.sampling)
    if learner.kernels.library is torch:
        learner.launcher.sampler.catch_up()
        source, random = random, DeviceDraws(learner.kernels.device)
        random.seed_from(source)
    batch = learner.launcher.sampler.sample(random)
    scale = 255 if learner.policy.features.encoding.is_pixels else 1
    now, then = (on_cpu(o[0]).flatten(1).float() / scale for o in (batch.observations, batch.next_observations))
    return now, on_cpu(batch.actions), on_cpu(batch.rewards), on_cpu(batch.discounts), then, random


def choose(algorithm, high, low, estimate, update, settings, random):
    if algorithm.startswith("adaa"):
        gap = ((low - estimate).abs() - (high - estimate).abs()) / (settings.reward_scale or 1)
        return torch.where(on_cpu(random.random(len(gap), np.float32)) < gap.sigmoid(), high, low)
    if algorithm.startswith("a"):
        return high if update % (settings.m + settings.n) < settings.m else low
    return low if algorithm in ("ddqn", "td3") else high


@pytest.mark.parametrize(("precision", "least_gap", "most_gap"), [("float32", 0, 1e-4), ("mixed", 1e-4, 0.06)])
@pytest.mark.parametrize("recipe", ["tuned", "paper"])
@pytest.mark.parametrize("algorithm", ["adaadqn", "ebql-dqn", "adaaddpg", "td3", "adaaddpg gaussian"])
def test_whole_compiled_updates_move_the_weights_as_autograd_does(
    tmp_path, algorithm, recipe, precision, least_gap, most_gap
):
    """With layers wide enough for 16-bit products, which differ most where rounding moves a unit across its bend."""
    settings = {"hidden": [128, 128], "batch_size": 64, "learning_starts": 30, "updates_per_step": 1, "n_step": 1}
    settings |= {"optimiser": "adam", "optimiser_epsilon": 1e-2, "precision": precision, "reward_scale": 1}
    algorithm, *actor = algorithm.split()
    settings |= {"actor": actor[0], "temperature": 0.3} if actor else {}
    moves = []
    with agentd.embedded(tmp_path, device="cpu") as host:
        for accelerate in (True, False):
            both = VECTOR, TWO if "dqn" in algorithm else PUSH
            given = settings | {"accelerate": accelerate}
            agent = host.create(str(accelerate), algorithm, *both, recipe=recipe, settings=given)
            before = saved_arrays(tmp_path, agent, "policy")
            feed(agent, 4)
            after = saved_arrays(tmp_path, agent, "policy")
            moves.append(np.concatenate([(after[key] - before[key]).ravel() for key in after if "features" not in key]))
    gap = np.linalg.norm(moves[0] - moves[1]) / np.linalg.norm(moves[1])
    assert least_gap * HAS_FIXED_POINT <= gap < most_gap


@pytest.mark.parametrize("actions", [PUSH, spaces.Discrete(3)], ids=str)
def test_compiled_updates_keep_to_a_log_as_autograd_does(tmp_path, actions):
    random, moves = np.random.default_rng(0), []
    taken = random.uniform(-1, 1, (40, 1)) if actions is PUSH else random.integers(2, size=40)
    log = [Episode(random.normal(size=(41, 5)), taken, random.normal(size=40), False)]
    settings = {"hidden": [16], "batch_size": 16, "optimiser_epsilon": 1e-2, "learning_rate": 0.05}
    with agentd.embedded(tmp_path, device="cpu") as host:
        for accelerate in (True, False):
            given = settings | {"accelerate": accelerate, "precision": "float32"}
            agent = host.create(str(accelerate), None, VECTOR, actions, settings=given)
            agent.pretrain(log, 1)
            before = saved_arrays(tmp_path, agent, "policy")
            agent.pretrain([], 30)
            feed(agent, 4)
            after = saved_arrays(tmp_path, agent, "policy")
            moves.append({key: after[key] - before[key] for key in after if key.endswith("weight")})
    for key, move in moves[1].items():
        assert np.linalg.norm(moves[0][key] - move) < 1e-3 * np.linalg.norm(move), key


@pytest.mark.parametrize(
    ("algorithm", "recipe", "observations"),
    [
        *((algorithm, "paper", VECTOR) for algorithm in ("dqn", "ddqn", "adqn", "adaadqn")),
        *(("adaadqn", recipe, space) for recipe in ("paper", "tuned") for space in (GRID, IMAGE)),
        ("adaadqn", "tuned", VECTOR),
    ],
    ids=str,
)
def test_dqn_update(make_learner, algorithm, recipe, observations):
    learner = make_learner(algorithm, recipe, observations, spaces.Discrete(3), target_period=4)
    settings, weights = learner.settings, learner.policy.networks["q"]
    online, target = Reference(weights), Reference(weights)
    optimiser = online.optimiser(settings, settings.learning_rate)
    for update in range(6):
        now, actions, rewards, discounts, then, random = next_batch(learner)
        estimate = online(now)[0].gather(1, actions[:, None])[:, 0]
        with torch.no_grad():
            judging, choosing = target(then)[0], online(then)[0]
            high = rewards + discounts * judging.max(1).values
            low = rewards + discounts * judging.gather(1, choosing.argmax(1, keepdim=True))[:, 0]
            wanted = choose(algorithm, high, low, estimate, update, settings, random)
        loss = functional.huber_loss if settings.loss == "huber" else functional.mse_loss
        online.descend(optimiser, loss(estimate, wanted), settings)
        if settings.shared_rate:
            online.share(settings)
        if update == 3:
            target.move_towards(online, 1)
        learner.update()
        online.check(weights)
        target.check(learner.targets["q"])


@pytest.mark.parametrize(
    ("algorithm", "recipe", "observations"),
    [
        *((algorithm, "paper", VECTOR) for algorithm in ("ddpg", "td3", "addpg", "adaaddpg")),
        *(("adaaddpg", "tuned", space) for space in (VECTOR, GRID)),
        ("td3", "paper", IMAGE),
    ],
    ids=str,
)
def test_actor_critic_update(make_learner, algorithm, recipe, observations):
    learner = make_learner(algorithm, recipe, observations, spaces.Box(-1, 1, (2,)), polyak=0.2)
    settings, networks, gain = learner.settings, learner.policy.networks, learner.settings.action_gain
    actor, critics, slow_actor, slow_critics = (Reference(networks[name]) for name in ("actor", "critics") * 2)
    actor_optimiser = actor.optimiser(settings, settings.actor_learning_rate)
    critic_optimiser = critics.optimiser(settings, settings.learning_rate)
    deviation = learner.scheduled(settings.target_noise, settings.final_target_noise)
    for update in range(6):
        now, actions, rewards, discounts, then, random = next_batch(learner)
        estimates = critics(now, gain * actions)[..., 0]
        learner.update()
        tolerance = on_cpu(learner.replay.regrets.tolerance) if learner.replay.regrets else 0
        with torch.no_grad():
            noise = on_cpu(random.standard_normal(actions.shape, np.float32)) * deviation
            next_actions = (slow_actor if recipe == "paper" else actor)(then)[0].tanh() + noise.clamp(-0.5, 0.5)
            values = slow_critics(then, gain * next_actions.clamp(-1, 1))[..., 0]
            high, low = rewards + discounts * values.mean(0), rewards + discounts * values.min(0).values
            wanted = choose(algorithm, high, low, estimates.mean(0), update, settings, random)
        critics.descend(critic_optimiser, ((estimates - wanted) ** 2).mean(1).sum(), settings)
        if algorithm == "ddpg" or update % 2:
            outputs = actor(now)[0]
            chosen = outputs.tanh()
            if settings.wary_actor:
                noise = on_cpu(random.standard_normal(actions.shape, np.float32)) * deviation
                chosen = chosen + ((chosen + noise.clamp(-0.5, 0.5)).clamp(-1, 1) - chosen).detach()
            judged = critics(now, gain * chosen)
            penalty = settings.saturation_penalty * (outputs.abs() - 1.5).relu().square().sum(1).mean()
            leads = (estimates.mean(0) - judged.mean(0)[:, 0] - tolerance).detach().relu()
            # Its slope is the lead times the distance to the stored action, however flat tanh has become.
            penalty += (
                settings.imitation * (leads[:, None] * (outputs.tanh() - actions).detach() * outputs).sum(1).mean()
            )
            actor.descend(actor_optimiser, penalty - (judged[0] if algorithm == "td3" else judged).mean(), settings)
            slow_actor.move_towards(actor, 0.2)
            slow_critics.move_towards(critics, 0.2)
        actor.check(networks["actor"])
        critics.check(networks["critics"])
        slow_critics.check(learner.targets["critics"])


@pytest.mark.parametrize(
    "space",
    [
        spaces.Tuple([spaces.MultiDiscrete([3, 4], start=[1, -2]), spaces.Box(0, 999, (2,), np.uint16), VECTOR]),
        spaces.Tuple([spaces.Discrete(4)]),
        spaces.Tuple([spaces.Box(0, 255, (4, 40, 40), np.uint8)]),
    ],
)
def test_features_of_tensors_match_those_of_arrays(space):
    space.seed(0)
    observations = [np.array(part) for part in zip(*(space.sample() for _ in range(20)), strict=True)]
    kernels = Kernels(torch.device("cpu"))
    features = Features(Encoding(space), True, False, kernels)
    if features.encoding.has_statistics:
        features.learn(observations)
    on_host, on_device = np.zeros((20, features.encoding.size), np.float32), torch.zeros(20, features.encoding.size)
    features.write(on_host, observations)
    features.clone().write(on_device, list(map(kernels.from_host, observations)))
    assert on_host.any() and on_device.numpy() == pytest.approx(on_host, abs=1e-6)


@pytest.mark.parametrize(("events", "are_flags", "quieter"), [(6, False, 1), (24, False, 4), (24, True, 1)])
def test_a_crowd_of_events_starts_quieter_unless_they_are_flags(events, are_flags, quieter):
    random, space = np.random.default_rng(0), spaces.Box(-9, 9, (1 + events,))
    seen = random.normal(size=(4000, 1 + events))
    seen[:, 1:] = (1 if are_flags else seen[:, 1:]) * (random.random((4000, events)) < 0.3)
    features = Features(Encoding(space, "last"), True, True, HOST)
    features.learn([seen])
    assert features.named()["features.deviation"] == pytest.approx([1] + [quieter] * events, rel=0.1)
