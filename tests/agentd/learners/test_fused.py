"""The Triton kernels index raw memory, so hold them to the portable ones on awkward sizes."""

import itertools

import pytest
import torch

from agentd.learners.kernels import FusedKernels, Kernels
from agentd.learners.networks import Architecture, Convolution, Weights
from agentd.learners.passes import Backward, Forward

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


@pytest.mark.parametrize(
    ("architecture", "rows"),
    [
        (Architecture((5,), (), (1, 300, 2100), 2, True, 3), 7),
        (Architecture((6, 7, 2), (Convolution(16, 3, 1),), (33,), 1, True, norm_by_position=True), 300),
        (Architecture((6, 7, 2), (Convolution(16, 3, 1),), (33,), 1, True), 1),
    ],
)
def test_normalised_passes_match(architecture, rows):
    found = []
    for kernels in (Kernels(DEVICE), FusedKernels(DEVICE)):
        generator, weights = torch.Generator(DEVICE).manual_seed(0), Weights.zeros(architecture, 3, DEVICE)
        weights.flat.normal_(0, 0.3, generator=generator)
        forward, gradient = Forward(weights, rows, kernels=kernels), weights.zeros_like()
        backward = Backward(forward, gradient)
        forward.input.normal_(generator=generator), backward.d_output.normal_(generator=generator)
        forward(), backward()
        found.append((forward.output, gradient.flat))
    for portable, fused in zip(*found, strict=True):
        assert (fused - portable).norm() < 1e-3 * portable.norm()
