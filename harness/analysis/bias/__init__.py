"""Bias: the agent's estimate Q(s, a) less the discounted return that it then really collects. See docs/bias.md."""

from harness.analysis.bias.measurement import Bias, measure, values_states
from harness.analysis.bias.steps import run_on

__all__ = ["Bias", "measure", "run_on", "values_states"]
