"""Bias: the agent's estimate Q(s, a) less the discounted return that it then really collects. See docs/bias.md."""

from harness.analysis.bias.measurement import Bias, measure, measure_agent, values_states
from harness.analysis.bias.steps import run_on

__all__ = ["Bias", "measure", "measure_agent", "run_on", "values_states"]
