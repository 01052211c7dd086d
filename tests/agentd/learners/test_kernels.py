"""The compiled kernels index raw memory, so try them on every awkward size."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agentd.learners.kernels import compiled

SIZES = st.sampled_from([1, 2, 5, 6, 7, 8, 9, 15, 16, 17, 33, 64, 127, 128, 129, 192, 300])


def guarded(*shape):
    """An output with canaries on both sides."""
    whole = np.full(np.prod(shape) + 128, np.nan, np.float32)
    return whole[64:-64].reshape(shape), whole


@given(SIZES, SIZES, SIZES, st.sampled_from([0, 0.3, 1]), st.booleans())
def test_products_match_numpy_and_stay_inside_their_outputs(rows, depth, width, density, relu):
    random = np.random.default_rng(0)
    inputs, weight, bias, d_out = (
        random.standard_normal(shape, np.float32) for shape in [(rows, depth), (depth, width), width, (rows, width)]
    )
    inputs *= random.random(inputs.shape) < density
    d_out *= random.random(d_out.shape) < density
    outputs = [guarded(rows, width), guarded(depth, width), guarded(width), guarded(rows, depth)]
    out, d_weight, d_bias, d_inputs = (array for array, _ in outputs)
    compiled.linear(out, inputs, weight, bias, relu)
    compiled.weight_gradient(d_weight, d_bias, inputs, d_out)
    compiled.input_gradient(d_inputs, d_out, weight)
    linear = inputs @ weight + bias
    expected = [linear.clip(0) if relu else linear, inputs.T @ d_out, d_out.sum(0), d_out @ weight.T]
    for (array, whole), wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(array, wanted, atol=2e-4, rtol=1e-4)
        assert np.isnan(whole[:64]).all() and np.isnan(whole[-64:]).all()

    alone = np.empty((1, width), np.float32)
    compiled.linear(alone, inputs[-1:], weight, bias, relu)
    assert np.array_equal(alone[0], out[-1])
