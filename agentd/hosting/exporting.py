"""An agent's weights as ONNX models. Importing this brings in onnx, so a host does it only when asked for one."""

import secrets
from weakref import WeakKeyDictionary

from agentd.hosting.agents import HostedAgent
from agentd.interop.onnx import LocalModels, to_onnx
from agentd.learners.base import Policy
from agentd.store.references import Selector
from agentd_client import limits
from agentd_client.errors import LimitExceeded, NotFound
from agentd_client.records import LocalPolicy

_models: WeakKeyDictionary[HostedAgent, LocalModels] = WeakKeyDictionary()
_tags: WeakKeyDictionary[Policy, str] = WeakKeyDictionary()


def greedy_file(agent: HostedAgent, selector: Selector) -> bytes:
    _check_size(agent)
    policy, version, stats, _ = agent.player(selector)
    reference = f"{agent.name}@{'latest' if version is None else version}"
    about = {"agent": reference, "algorithm": agent.spec.algorithm, "steps": str(stats.steps)}
    return to_onnx(policy, agent.layout, agent.actions, about)


def greedy_local_policy(agent: HostedAgent, selector: Selector, known_tag: str) -> LocalPolicy:
    models, policy = _local_models(agent, known_tag), agent.policy(selector)
    tag = _tags.setdefault(policy, _new_tag(agent))
    return LocalPolicy(tag, b"" if tag == known_tag else models.make(policy, None))


def exploring_local_policy(agent: HostedAgent, known_tag: str) -> LocalPolicy:
    models, owner = _local_models(agent, known_tag), object()
    try:
        training = agent.begin_learning(owner)
        policy = training.snapshot()
        return LocalPolicy(_new_tag(agent), models.make(policy, training.learner.exploration(policy)))
    finally:
        agent.end_learning(owner)


def _new_tag(agent: HostedAgent) -> str:
    return f"{agent.id}/{secrets.token_hex(16)}"


def _local_models(agent: HostedAgent, known_tag: str) -> LocalModels:
    if known_tag and not known_tag.startswith(f"{agent.id}/"):
        raise NotFound(f"{agent.name} was deleted, and another agent has its name; open that one")
    _check_size(agent)
    return _models.setdefault(agent, LocalModels(agent.layout, agent.actions))


def _check_size(agent: HostedAgent) -> None:
    if agent.policy_bytes > limits.FILE_BYTES:
        raise LimitExceeded(f"{agent.name} is past the limit of {limits.FILE_BYTES >> 30} GiB for a file")
