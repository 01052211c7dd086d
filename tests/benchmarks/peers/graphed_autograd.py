"""AdaADDPG's update in plain autograd, written for speed and replayed as CUDA graphs."""

import copy
from functools import partial
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

OBSERVATIONS, ACTIONS, WIDTH, BATCH, REPLAY = 11, 3, 256, 256, 100_000
BURST = 64  # updates between two waits for the device, as in agentd


def make_actor(layer_norm):
    layers = []
    for inputs in (OBSERVATIONS, WIDTH):
        layers += [nn.Linear(inputs, WIDTH), *[nn.LayerNorm(WIDTH)] * layer_norm, nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, ACTIONS), nn.Tanh())


class Critics(nn.Module):
    """Two, stacked so that each layer is one batched product."""

    def __init__(self, layer_norm):
        super().__init__()
        shapes = list(pairwise([OBSERVATIONS + ACTIONS, WIDTH, WIDTH, 1]))
        self.weights = nn.ParameterList(torch.empty(2, *shape).uniform_(-1, 1) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(2, 1, outputs) for _, outputs in shapes)
        self.gains = nn.ParameterList(torch.ones(2, 1, WIDTH) for _ in range(2 * layer_norm))
        self.shifts = nn.ParameterList(torch.zeros(2, 1, WIDTH) for _ in range(2 * layer_norm))

    def forward(self, pairs):
        hidden = pairs.expand(2, -1, -1)
        for layer in range(2):
            hidden = torch.baddbmm(self.biases[layer], hidden, self.weights[layer])
            if self.gains:
                hidden = torch.addcmul(self.shifts[layer], functional.layer_norm(hidden, (WIDTH,)), self.gains[layer])
            hidden = hidden.relu()
        return torch.baddbmm(self.biases[2], hidden, self.weights[2]).squeeze(2)


class Learner:
    def __init__(self, layer_norm, device):
        self.online = nn.ModuleDict({"actor": make_actor(layer_norm), "critics": Critics(layer_norm)}).to(device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimisers = {
            name: torch.optim.Adam(network.parameters(), 3e-4, fused=True, capturable=device == "cuda")
            for name, network in self.online.items()
        }
        # A transition is one row, so a batch is one gather.
        self.columns = [OBSERVATIONS + ACTIONS, OBSERVATIONS, 1, 1]
        self.replay = torch.randn(REPLAY, sum(self.columns), device=device)
        self.replay[:, -1] = 0.99

    def update(self, moves_actor):
        rows = torch.randint(REPLAY, (BATCH,), device=self.replay.device)
        pairs, following, rewards, discounts = self.replay.index_select(0, rows).split(self.columns, 1)
        estimates = self.online.critics(pairs)
        with torch.no_grad():
            actions = self.target.actor(following)
            actions = actions.add_(torch.empty_like(actions).normal_(0, 0.2).clamp_(-0.5, 0.5)).clamp_(-1, 1)
            values = self.target.critics(torch.cat([following, actions], 1))
            both = torch.addcmul(rewards.T, discounts.T, torch.stack([values.mean(0), values.amin(0)]))
            errors = (both - estimates.mean(0)).abs_()
            chance = (errors[1] - errors[0]).sigmoid_()
            targets = torch.where(torch.rand_like(chance) < chance, both[0], both[1])
        self._descend("critics", functional.mse_loss(estimates, targets.expand(2, -1)))
        if moves_actor:
            observations = pairs[:, :OBSERVATIONS]
            values = self.online.critics(torch.cat([observations, self.online.actor(observations)], 1))
            self._descend("actor", -values.mean())
            with torch.no_grad():
                torch._foreach_lerp_(list(self.target.parameters()), list(self.online.parameters()), 0.005)

    def _descend(self, name, loss):
        self.optimisers[name].zero_grad()
        loss.backward(inputs=list(self.online[name].parameters()))
        self.optimisers[name].step()


def _capture(update, stream):
    # A capture only records, so the optimisers' state and cuBLAS's workspace must exist before it.
    with torch.cuda.stream(stream):
        for _ in range(3):
            update()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="relaxed"):
        update()
    return graph


class Graphed:
    """A call runs a burst of updates, every second of which moves the actor, and returns their number."""

    def __init__(self, layer_norm, tf32):
        # The graphs hold only the addresses of the learner's tensors.
        self._learner = Learner(layer_norm, "cuda")
        torch.cuda.synchronize()
        stream, matmul = torch.cuda.Stream(), torch.backends.cuda.matmul
        before, matmul.allow_tf32 = matmul.allow_tf32, tf32
        try:
            self._graphs = [_capture(partial(self._learner.update, moves), stream) for moves in (False, True)]
        finally:
            matmul.allow_tf32 = before

    def __call__(self):
        for update in range(BURST):
            self._graphs[update % 2].replay()
        torch.cuda.synchronize()
        return BURST
