import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from agentd_client import InvalidInput, LimitExceeded, tensors
from agentd_client import spaces as space_codec
from agentd_client.addresses import Address
from agentd_client.layout import Layout
from agentd_client.v1 import agentd_pb2 as pb

DTYPES = st.sampled_from([np.dtype(order + code) for order in "<>" for code in "?bBhHiIqQefd"])
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, max_side=3)
LEAVES = st.one_of(
    st.builds(spaces.Box, st.sampled_from([-np.inf, -1.0]), st.sampled_from([2.0, np.inf]), SHAPES),
    st.builds(spaces.Box, st.just(0), st.just(1), SHAPES, st.sampled_from([bool, np.uint8, np.int64, np.float64])),
    st.just(spaces.Box(np.float32([0, -np.inf]), np.float32([0.1, 3]))),
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-9, 9)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 9), min_size=1, max_size=3)),
    st.builds(spaces.MultiBinary, st.integers(1, 9)),
)
SPACES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(spaces.Tuple, st.lists(inner, min_size=1, max_size=3))
        | st.dictionaries(st.text("abé ", min_size=1), inner, min_size=1).map(lambda d: spaces.Dict(list(d.items())))
    ),
    max_leaves=6,
)


def over_the_wire(message):
    return type(message).FromString(message.SerializeToString())


@given(arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)))
def test_tensors_round_trip(array):
    decoded = tensors.decode(over_the_wire(tensors.encode(array.T)))
    assert (decoded.dtype.name, decoded.shape) == (array.dtype.name, array.T.shape)
    np.testing.assert_array_equal(decoded, array.T)


@given(SPACES)
def test_spaces_and_their_observations_round_trip(space):
    decoded = space_codec.decode(over_the_wire(space_codec.encode(space)))
    assert decoded == space
    ours, theirs = Layout(space), Layout(decoded)
    assert [part.name for part in ours.parts] == [part.name for part in theirs.parts]
    space.seed(0)
    sent = ours.pack([space.sample() for _ in range(2)])
    received = tensors.decode_observations(tensors.encode_observations(sent, ours)[::-1], theirs)
    assert [(array.dtype, array.tolist()) for array in received] == [(array.dtype, array.tolist()) for array in sent]


def test_plain_numbers_take_their_shape_from_the_space():
    (array,) = tensors.decode_observations([pb.Tensor(values=[1, 2, 3, 4])], Layout(spaces.Box(0, 9, (2,))))
    assert array.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("tensor", "error"),
    [
        (pb.Tensor(dtype="object", shape=[1], data=bytes(8)), InvalidInput),
        (pb.Tensor(dtype="float32", shape=[2], data=bytes(7)), InvalidInput),
        (pb.Tensor(dtype="float32", shape=[-1], data=bytes(4)), InvalidInput),
        (pb.Tensor(dtype="float32", shape=[1], data=bytes(4), values=[1]), InvalidInput),
        (pb.Tensor(dtype="float32", shape=[0, 2**62]), LimitExceeded),
        (pb.Tensor(dtype="float32", shape=[1] * 9, data=bytes(4)), LimitExceeded),
    ],
)
def test_a_malformed_tensor_is_refused(tensor, error):
    with pytest.raises(error):
        tensors.decode(tensor)


def test_a_vast_or_deep_space_is_refused_before_it_is_built():
    deep = box = pb.Space(box=pb.Space.Box(shape=[2**21]))
    for _ in range(9):
        deep = pb.Space(tuple=pb.Space.Tuple(spaces=[deep]))
    many = pb.Space(tuple=pb.Space.Tuple(spaces=[pb.Space(discrete=pb.Space.Discrete(n=2))] * 257))
    for space in (deep, many, pb.Space(box=pb.Space.Box(shape=[2**40])), pb.Space(tuple={"spaces": [box] * 3})):
        with pytest.raises(LimitExceeded):
            space_codec.decode(space)


@pytest.mark.parametrize(
    ("text", "canonical", "local"),
    [
        (" LocalHost:1 ", "localhost:1", True),
        ("grpc://127.0.0.2:50051/", "127.0.0.2:50051", True),
        ("[::1]:5", "[::1]:5", True),
        ("unix:///run/a.sock", "unix:/run/a.sock", True),
        ("0.0.0.0:5", "0.0.0.0:5", False),
        ("tls://127.0.0.1.example:5", "127.0.0.1.example:5", False),
    ],
)
def test_addresses(text, canonical, local):
    assert (str(Address.parse(text)), Address.parse(text).is_local) == (canonical, local)


@pytest.mark.parametrize("text", ["", "50051", ":50051", "localhost", "localhost:port", "localhost:70000", "unix:"])
def test_bad_addresses(text):
    with pytest.raises(InvalidInput, match="HOST:PORT"):
        Address.parse(text)
