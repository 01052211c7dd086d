"""From a Q network's outputs to Q values, and back for the gradient. Shapes are [..., rows, outputs].

Both options only change how Q is written in terms of the outputs, so rules and users still see plain Q values.
"""

from agentd.learners.settings import DqnSettings
from agentd.targets import Array, library


def q_values(outputs: Array, settings: DqnSettings) -> Array:
    if settings.dueling:
        advantages = outputs[..., 1:]
        outputs = advantages + (outputs[..., 0] - advantages.sum(-1) / advantages.shape[-1])[..., None]
    if settings.gap_widening:
        best = library(outputs).amax(outputs, -1)[..., None]
        outputs = outputs + settings.gap_widening * (best - outputs)
    return outputs


def write_gradient(d_outputs: Array, taken: tuple[Array, Array], slopes: Array, settings: DqnSettings) -> None:
    """`taken` indexes rows and actions. Leaving out the widening's own gradient is what makes it advantage learning."""
    if settings.dueling:
        d_outputs[:, 0], d_outputs = slopes, d_outputs[:, 1:]
        d_outputs[...] = slopes[:, None] / -d_outputs.shape[1]
        d_outputs[taken] += slopes
    else:
        d_outputs[...] = 0
        d_outputs[taken] = slopes
