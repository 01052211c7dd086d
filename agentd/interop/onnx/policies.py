"""Each kind of policy as one graph, from the environment's observations to its actions."""

from collections.abc import Mapping

import numpy as np

from agentd.interop.onnx.graph import Graph, Value
from agentd.interop.onnx.networks import imported_network, learned_network
from agentd.interop.onnx.observations import imported_features, learned_features, state_numbers
from agentd.interop.sb3.policies import ImportedPolicy
from agentd.learners.base import Policy
from agentd.learners.deep_policy import DeepPolicy
from agentd.learners.tabular.learner import TablePolicy
from agentd.networks.heads import Choices
from agentd_client.layout import FLOAT32_MAX, Layout, Part


def to_onnx(policy: Policy, observations: Layout, actions: Part, metadata: Mapping[str, str]) -> bytes:
    graph = Graph()
    if isinstance(policy, TablePolicy):
        states = state_numbers(graph, observations.parts)
        values = graph.apply("Gather", policy.table.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32), states)
        # Chosen before rounding to float32, which could make ties.
        _choice(graph, actions, graph.apply("Gather", policy.table.argmax(1), states), values)
        return graph.serialise(metadata)

    assert isinstance(policy, DeepPolicy | ImportedPolicy)
    name = "q" if "q" in policy.networks else "actor"
    if isinstance(policy, DeepPolicy):
        output = learned_network(graph, policy.networks[name], learned_features(graph, policy.features))
    else:
        output = imported_network(graph, policy.networks[name], imported_features(graph, policy))
        if bound := policy.settings.actor_clip:
            output = graph.clip(output, np.float32(-bound), np.float32(bound))
    if name == "q":
        values = graph.apply("Div", output, np.float32(policy.reward_scale))
        _choice(graph, actions, graph.apply("ArgMax", output, axis=1, keepdims=0), values)
    else:
        _control(graph, actions, graph.apply("Tanh", output))
    return graph.serialise(metadata)


def _choice(graph: Graph, part: Part, numbers: Value, values: Value) -> None:
    choices = Choices(part.space)
    actions = graph.apply("Gather", choices.to_environment(np.arange(choices.count)), numbers)
    graph.output("action", actions, part.dtype, part.shape)
    graph.output("q_values", values, np.float32, (choices.count,))


def _control(graph: Graph, part: Part, scaled: Value) -> None:
    """As `Controls.to_environment`."""
    dtype = np.result_type(np.float32, part.dtype)
    low, high = (bound.astype(dtype).ravel() for bound in part.bounds)
    spread = graph.apply("Mul", graph.cast(scaled, dtype), high / 2 - low / 2)
    actions = graph.clip(graph.apply("Add", spread, low / 2 + high / 2), low, high)
    if part.dtype.kind != "f":
        actions = graph.apply("Round", actions)
    graph.output("action", graph.reshape(graph.cast(actions, part.dtype), *part.shape), part.dtype, part.shape)
