"""What a network learns at one position of a grid, it learns at all of them.

The dense layer after a convolution has weights of its own for each position. Left to those, it memorises whole boards
sooner than it finds what an object means anywhere. So each filter also takes one step for all positions together.
That equals a second input to the layer, the filter's sum over the grid, but the network and its files stay as they are.
"""

from torch import Tensor

from agentd.kernels import Kernels
from agentd.kernels.portable import Descent
from agentd.networks.layers import Stack
from agentd.networks.weights import Weights
from agentd.targets import Array

_NEWEST_WEIGHT, _TINY = 0.03, 1e-30


def layers_after_convolutions(weights: Weights) -> dict[str, tuple[int, int]]:
    """The name of each such dense layer, and the positions and filters that it reads."""
    found = {}
    for name, module in weights.template.prototype.named_modules():
        if isinstance(module, Stack) and module.architecture.convolutions:
            index = len(module.architecture.convolutions)
            last = module.architecture.layers[index - 1]
            found[f"{name}.{index}".lstrip(".")] = last.positions, last.outputs
    return found


class SharedStep:
    """For one layer. `descent` has the arguments of the `descend` kernel that follow its four buffers."""

    def __init__(
        self,
        weights: Weights,
        gradient: Weights,
        layer: str,
        grid: tuple[int, int],
        kernels: Kernels,
        descent: tuple[Array, Array, Descent],
    ) -> None:
        positions, filters = grid
        self._weight, self._d_weight = (
            kernels.view(part.parameters[f"{layer}.weight"][:, : positions * filters].unflatten(1, grid))
            for part in (weights, gradient)
        )
        self._bias, self._d_bias = (kernels.view(part.parameters[f"{layer}.bias"]) for part in (weights, gradient))
        members, outputs = self._bias.shape
        buffers = [weights.flat.new_zeros(members, filters, outputs) for _ in range(4)]
        fit = weights.flat.new_zeros(members, filters, 1), weights.flat.new_zeros(members, 1, 1)
        self.state: dict[str, Tensor] = {"mean": buffers[2], "square": buffers[3], "cross": fit[0], "norm": fit[1]}
        self._step, self._slope, self._cross, self._norm = map(kernels.view, (*buffers[:2], *fit))
        self._descend = kernels.bind("descend", *(buffer.view(-1) for buffer in buffers), *descent)

    def __call__(self) -> None:
        summed, d_bias = self._d_weight.sum(1), self._d_bias[:, None]
        # The empty cells make up most of each sum, and would drown the objects. So it counts from its usual size, which
        # is the ratio of its gradient to the bias's. The bias takes up what that leaves out.
        self._cross += _NEWEST_WEIGHT * ((summed * d_bias).sum(2)[..., None] - self._cross)
        self._norm += _NEWEST_WEIGHT * ((d_bias * d_bias).sum(2)[..., None] - self._norm)
        usual = self._cross / (self._norm + _TINY)
        self._slope[...], self._step[...] = summed - usual * d_bias, 0
        self._descend()
        self._weight += self._step[:, None]
        self._bias -= (usual * self._step).sum(1)
