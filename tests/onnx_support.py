"""Running exported policies as a user would."""

import copy
import functools
import operator

import numpy as np
import onnx
import onnxruntime

from agentd_client.layout import Layout


def samples(space, count, seed=0):
    space = copy.deepcopy(space)
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def by_part(role, space, rows):
    """A list of a space's values, as the arrays that a model names after its parts."""
    return {
        "/".join([role, *map(str, part.path)]): np.array(
            [functools.reduce(operator.getitem, part.path, row) for row in rows], part.dtype
        )
        for part in Layout(space).parts
    }


def run_onnx(model, agent, observations):
    """Each output, by name, for a list of observations."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    inputs = by_part("observation", agent.observation_space, observations)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))
