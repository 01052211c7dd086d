"""The Triton kernels index raw memory, so hold them to torch on awkward sizes."""

import itertools

import pytest
import torch

from agentd.kernels import FusedKernels
from agentd.networks.fast import Backward, Forward
from agentd.networks.layers import Architecture, Stack
from agentd.networks.weights import Template, Weights

pytestmark = pytest.mark.gpu
DEVICE = torch.device("cuda")


@pytest.mark.parametrize(("rough", "tolerance"), [(False, 1e-6), (True, 5e-4)])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (19, 130, 3), (256, 256, 256), (1000, 70, 700)], ids=str)
def test_products_are_near_exact_and_stay_in_bounds(sizes, rough, tolerance):
    (rows, depth, width), options = sizes, {"device": DEVICE, "generator": torch.Generator(DEVICE).manual_seed(0)}
    for flips in itertools.product([False, True], repeat=2):
        left, right, bias = (torch.rand(2, *shape, **options) for shape in [(rows, depth), (depth, width), (width,)])
        operands = [each.mT.contiguous() if flip else each for each, flip in zip((left, right), flips, strict=True)]
        whole = torch.full((2, rows + 1, width + 16), torch.nan, device=DEVICE)
        out, exact = whole[:, :rows, :width], left.double() @ right.double() + bias[:, None]
        FusedKernels(DEVICE).bind_product(out, *operands, bias, False, *flips, rough=rough)()
        assert (out - exact).norm() < tolerance * exact.norm()
        assert whole.isnan().sum() == whole.numel() - out.numel()


@pytest.mark.parametrize(("hidden", "rows"), [((1, 300, 2100), 7), ((33,), 300), ((33,), 1)])
def test_normalised_passes_match_the_module(hidden, rows):
    generator = torch.Generator(DEVICE).manual_seed(0)
    weights = Weights.zeros(Template(lambda: Stack(Architecture((5,), (), hidden, 2, True)), 5), 3, DEVICE)
    weights.flat.normal_(0, 0.3, generator=generator)
    forward, gradient = Forward(weights, rows, kernels=FusedKernels(DEVICE)), weights.zeros_like()
    backward = Backward(forward, gradient)
    forward.input.normal_(generator=generator), backward.d_output.normal_(generator=generator)
    forward(), backward()
    expected = weights(forward.input)
    expected.backward(backward.d_output)
    assert (forward.output - expected).norm() < 1e-3 * expected.norm()
    found = torch.cat([array.flatten() for array in gradient.parameters.values()])
    slopes = torch.cat([m.get_parameter(name).grad.flatten() for name in gradient.parameters for m in weights.modules])
    assert (found - slopes).norm() < 1e-3 * slopes.norm()
