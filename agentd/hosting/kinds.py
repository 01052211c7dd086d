"""What a stored spec builds: a learner and its policy or, for a model trained elsewhere, a policy alone."""

from dataclasses import dataclass, replace

from pydantic import ValidationError

from agentd.algorithms import table
from agentd.algorithms.blueprints import Blueprint, resolve
from agentd.common import plugins
from agentd.interop.sb3 import policies as imported
from agentd.learners.base import Learner, Policy
from agentd_client.errors import InvalidInput
from agentd_client.records import AgentSpec


@dataclass(frozen=True)
class AgentKind:
    spec: AgentSpec
    """With every setting filled in."""
    blueprint: Blueprint
    policy_type: type[Policy]
    policy_bytes: int
    learner_type: type[Learner] | None = None
    learner_bytes: int = 0


def kind_of(spec: AgentSpec) -> AgentKind:
    return _imported(spec) if spec.algorithm in imported.ALGORITHMS else learning_kind(spec)


def learning_kind(spec: AgentSpec) -> AgentKind:
    spec, learner_type, blueprint = resolve(spec)
    policy_bytes, learner_bytes = learner_type.memory(blueprint)
    return AgentKind(spec, blueprint, learner_type.policy_type, policy_bytes, learner_type, learner_bytes)


def lacking(spec: AgentSpec) -> str | None:
    """What a stored spec names that this agentd does not have."""
    if spec.algorithm in imported.ALGORITHMS:
        known = list(imported.ImportedSettings.model_fields)
    elif spec.algorithm in (rows := {row.name: row for row in table.rows()}):
        known = rows[spec.algorithm].setting_names
    else:
        return f"an unknown algorithm, {spec.algorithm!r:.80}"
    for shelf in (plugins.NETWORKS, plugins.ENCODERS):
        if (name := str(spec.settings.get(shelf.kind, shelf.built_in[0]))) not in (*shelf.built_in, *shelf.registered):
            return f"an unknown {shelf.kind}, {name!r:.80}"
    return next((f"an unknown setting, {name!r:.80}" for name in spec.settings if name not in known), None)


def _imported(spec: AgentSpec) -> AgentKind:
    policy_type = imported.ALGORITHMS[spec.algorithm]
    if not isinstance(spec.action_space, policy_type.action_spaces):
        needed = " or ".join(each.__name__ for each in policy_type.action_spaces)
        raise InvalidInput(f"{spec.algorithm} needs {needed} actions")
    try:
        settings = imported.ImportedSettings.model_validate(spec.settings)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"the model's {problem['loc'][0]!s:.80} is not valid: {problem['msg']}") from None
    blueprint = Blueprint(spec.observation_space, spec.action_space, settings, None, settings.members, spec.seed)
    resolved = replace(spec, settings=settings.model_dump(mode="json", exclude_none=True))
    return AgentKind(resolved, blueprint, policy_type, policy_type.memory(blueprint))
