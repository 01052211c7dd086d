"""The compiled kernels index raw memory, so try them on every awkward size."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.kernels import compiled, fixed_point, patches, products
from agentd.kernels.vectors import HAS_FIXED_POINT

SIZES = st.sampled_from([1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 33, 64, 127, 128, 129, 192, 300])
DENSITIES = st.sampled_from([0, 0.3, 1])
FLAGS = st.tuples(st.booleans(), st.booleans(), st.booleans())
fixed = pytest.mark.skipif(not HAS_FIXED_POINT, reason="mixed precision needs AVX2")


def guarded(kernel, shape, *arguments):
    """The kernel's output, written between canaries."""
    whole = np.full(np.prod(shape) + 128, np.nan, np.float32)
    kernel(whole[64:-64].reshape(shape), *arguments)
    assert np.isnan(whole[:64]).all() and np.isnan(whole[-64:]).all()
    return whole[64:-64].reshape(shape)


def normal(*shape, density=1):
    random = np.random.default_rng(shape)
    return random.standard_normal(shape, np.float32) * (random.random(shape) < density)


def multiplied(module, left, right, bias, relu=False, flip_left=False, flip_right=False):
    operands = left.T.copy() if flip_left else left, right.T.copy() if flip_right else right
    return guarded(module.multiply, (len(left), len(bias)), *operands, bias, relu, flip_left, flip_right)


@given(SIZES, SIZES, SIZES, DENSITIES, FLAGS)
def test_products_match_numpy_in_any_batch(rows, depth, width, density, flags):
    left, right, bias = normal(rows, depth, density=density), normal(depth, width), normal(width)
    expected = (left @ right + bias).clip(0 if flags[0] else None)
    np.testing.assert_allclose(multiplied(products, left, right, bias, *flags), expected, atol=2e-4, rtol=1e-4)
    assert np.array_equal(multiplied(products, left[-1:], right, bias)[0], multiplied(products, left, right, bias)[-1])
    np.testing.assert_allclose(guarded(compiled.column_sums, depth, left), left.sum(0), atol=2e-4)


@fixed
@given(SIZES, SIZES, st.sampled_from([128, 384]), DENSITIES, FLAGS)
def test_fixed_point_errs_little_whatever_the_scale_of_each_row_and_column(rows, depth, width, density, flags):
    left = normal(rows, depth, density=density) * np.logspace(-8, 8, rows, dtype=np.float32)[:, None]
    right = normal(depth, width) * np.logspace(4, -4, width, dtype=np.float32)
    largest = np.outer(np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=0))
    bias = normal(width) * largest.min(0)
    expected = (left @ right + bias).clip(0 if flags[0] else None)
    assert (abs(multiplied(fixed_point, left, right, bias, *flags) - expected) <= 1e-3 * largest).all()


@fixed
def test_fixed_point_holds_the_largest_sums_and_passes_nan_on():
    left, right = np.ones((3, 256), np.float32), np.ones((256, 128), np.float32)
    left[1], left[2, 7] = -1, np.nan
    out = multiplied(fixed_point, left, right, np.zeros(128, np.float32))
    assert out[0] == pytest.approx(256, rel=2e-3) and out[1] == pytest.approx(-256, rel=2e-3)
    assert np.isnan(out[2]).all()


@given(st.integers(1, 3), st.integers(3, 12), st.integers(3, 12), st.sampled_from([1, 4, 7, 30]), DENSITIES)
def test_the_convolution_matches_torch(rows, height, width, channels, density):
    images, weight = normal(rows, height, width, channels, density=density), normal(3, 3, channels, 16)
    bias, d_out = normal(16), normal(rows, height - 2, width - 2, 16)
    filters = torch.from_numpy(weight).requires_grad_()
    planes, kernel = torch.from_numpy(images).permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1)
    out = torch.conv2d(planes, kernel, torch.from_numpy(bias)).permute(0, 2, 3, 1)
    out.backward(torch.from_numpy(d_out))
    flat = weight.reshape(-1, 16)
    found = guarded(compiled.convolve, d_out.shape, images, flat, bias, True)
    np.testing.assert_allclose(found, out.detach().relu(), atol=2e-4)
    found = guarded(compiled.convolve_gradient, flat.shape, d_out, images)
    np.testing.assert_allclose(found, filters.grad.flatten(0, 2), atol=2e-4)


def with_repeats(images):
    """As in a game: a flat background, and pictures that differ from the one before in a single value."""
    images[:, : images.shape[1] // 2] = 77
    for before, after in pairwise(images[1:]):
        after[...] = before
        after.flat[np.random.default_rng(before.sum(dtype=int) % 999).integers(after.size)] += 1
    return images


@settings(max_examples=40)
@given(
    st.sampled_from([1, 2, 7]),
    st.integers(0, 21),
    st.integers(0, 21),
    st.sampled_from([(1, 32, 8, 4), (3, 32, 8, 4), (4, 32, 8, 4), (12, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]),
    DENSITIES,
    st.booleans(),
)
def test_an_image_networks_layers_match_autograd_in_any_batch(rows, taller, wider, layer, density, repeats):
    channels, filters, size, stride = layer
    images, is_first = normal(rows, size + taller, size + wider, channels, density=density), size == 8
    images = (abs(images) * 100).clip(0, 255).astype(np.uint8) if is_first else images
    images = with_repeats(images) if repeats else images
    weight, bias = normal(size * size * channels, filters), normal(filters)
    planes, kernel = (torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (images, weight))
    arranged = planes.permute(0, 3, 1, 2) / (255 if is_first else 1), kernel.view(size, size, -1, filters)
    out = torch.conv2d(arranged[0], arranged[1].permute(3, 2, 0, 1), torch.tensor(bias).double(), stride)
    out = out.permute(0, 2, 3, 1).reshape(-1, filters)
    d_out = normal(*out.shape, density=0.5)
    out.backward(torch.tensor(d_out))

    def check(found, expected):
        np.testing.assert_allclose(found, expected.detach(), atol=1e-5 * (1 + abs(found).max()), rtol=0)

    convolve, view = patches.convolve_pixels if is_first else patches.convolve, patches.of(images, size, stride)
    check(found := guarded(convolve, out.shape, view, weight, bias, True), out.relu())
    alone = guarded(convolve, (view.period, filters), patches.of(images[-1:], size, stride), weight, bias, True)
    assert np.array_equal(alone, found[-view.period :])
    gradient = patches.pixel_weight_gradient if is_first else patches.weight_gradient
    check(guarded(gradient, weight.shape, d_out.copy(), view), kernel.grad)
    if not is_first:
        into = lambda d_images: patches.image_gradient(patches.of(d_images, size, stride), d_out, weight)  # noqa: E731
        check(guarded(into, images.shape), planes.grad)


@given(SIZES, SIZES, st.sampled_from([64, 192]), DENSITIES)
def test_an_image_networks_dense_layer_matches_numpy(rows, depth, width, density):
    left, right, bias = normal(rows, depth, density=density), normal(depth, width), normal(width)
    found = guarded(patches.convolve, (rows, width), patches.of(left[:, None, None], 1, 1), right, bias, False)
    np.testing.assert_allclose(found, left @ right + bias, atol=2e-4, rtol=1e-4)
