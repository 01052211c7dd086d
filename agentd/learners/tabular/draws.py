"""Random draws for compiled code: SplitMix64 (Steele et al. 2014), whose whole state is one saved number.

A NumPy generator would cost more to hand to compiled code than a whole update does.
"""

import math

import numpy as np

from agentd.learners.tabular.compiling import inlined, unsigned

_BINS = 1024
_EDGE_LOGITS = np.array([-math.inf, *(math.log(edge / (_BINS - edge)) for edge in range(1, _BINS)), math.inf])


@inlined
def uniform(state: np.ndarray) -> float:
    """In [0, 1). `state` is one uint64."""
    state[0] = bits = state[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def below(state: np.ndarray, count: int) -> int:
    return int(uniform(state) * count)


@inlined
def below_sigmoid(draw: float, x: float) -> bool:
    """`draw < sigmoid(x)`. The edges of the draw's bin nearly always settle it without a slow exponential."""
    place = int(draw * _BINS)
    surely, maybe = x > _EDGE_LOGITS[unsigned(place + 1)], x > _EDGE_LOGITS[unsigned(place)]
    if surely != maybe:
        return draw * (1 + math.exp(-x)) < 1
    return surely
