"""The unary calls: each decodes a request, asks the registry, and encodes the answer. They may block."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from agentd.hosting.agents import HostedAgent
from agentd.hosting.registry import Registry
from agentd_client import messages, tensors
from agentd_client.errors import InvalidInput
from agentd_client.v1 import agentd_pb2 as pb


def parse(message_type: Any, raw: Any) -> Any:
    try:
        return message_type.FromString(raw or b"")
    except DecodeError:
        raise InvalidInput(f"the request is not a valid {message_type.DESCRIPTOR.name}") from None


def decode_masks(message: pb.ActRequest | pb.Step, agent: HostedAgent, rows: int) -> np.ndarray | None:
    return (
        agent.actions.masks(tensors.decode(message.masks, (agent.actions.choices or 1,)), rows)
        if message.HasField("masks")
        else None
    )


def decode_actions(tensor: pb.Tensor, agent: HostedAgent, rows: int, field: str) -> np.ndarray:
    return agent.actions.check(tensors.decode(tensor, agent.actions.part.shape), rows, field)


def is_plain(observations: Sequence[pb.Tensor]) -> bool:
    """Whether the client sent plain numbers, and so wants them back."""
    return bool(observations[0].values)


class Calls:
    """Methods are named as in the proto."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def ListAlgorithms(self, request: pb.ListAlgorithmsRequest) -> pb.ListAlgorithmsResponse:
        return pb.ListAlgorithmsResponse(algorithms=messages.encode(self._registry.algorithms()))

    def ListAgents(self, request: pb.ListAgentsRequest) -> pb.ListAgentsResponse:
        return pb.ListAgentsResponse(agents=messages.encode(self._registry.agents()))

    def CreateAgent(self, request: pb.CreateAgentRequest) -> pb.CreateAgentResponse:
        info = self._registry.create(request.name, messages.decode(request.spec))
        return pb.CreateAgentResponse(info=messages.encode(info))

    def GetAgent(self, request: pb.GetAgentRequest) -> pb.GetAgentResponse:
        return pb.GetAgentResponse(info=messages.encode(self._registry.describe(request.agent)))

    def GetStats(self, request: pb.GetStatsRequest) -> pb.GetStatsResponse:
        return pb.GetStatsResponse(stats=messages.encode(self._registry.stats(request.agent)))

    def GetRecentEpisodes(self, request: pb.GetRecentEpisodesRequest) -> pb.GetRecentEpisodesResponse:
        return pb.GetRecentEpisodesResponse(episodes=messages.encode(self._registry.recent_episodes(request.agent)))

    def Act(self, request: pb.ActRequest) -> pb.ActResponse:
        answerer = self._registry.answerer(request.agent)
        agent = answerer.agent
        observations = tensors.decode_observations(request.observations, agent.layout)
        masks = decode_masks(request, agent, len(observations[0]))
        actions = answerer.act(agent.layout, observations, masks)
        return pb.ActResponse(actions=tensors.encode(actions, plain=is_plain(request.observations)))

    def Values(self, request: pb.ValuesRequest) -> pb.ValuesResponse:
        answerer = self._registry.answerer(request.agent)
        agent = answerer.agent
        observations = tensors.decode_observations(request.observations, agent.layout)
        actions = decode_actions(request.actions, agent, len(observations[0]), "action")
        values = answerer.values(agent.layout, observations, actions)
        return pb.ValuesResponse(values=tensors.encode(values, plain=is_plain(request.observations)))

    def Pretrain(self, request: pb.PretrainRequest) -> pb.PretrainResponse:
        done, total = self._registry.pretrain(request.name, request.done, request.total)
        return pb.PretrainResponse(done=done, total=total)

    def Save(self, request: pb.SaveRequest) -> pb.SaveResponse:
        score = request.score if request.HasField("score") else None
        return pb.SaveResponse(version=self._registry.save(request.name, score, request.prunable))

    def Publish(self, request: pb.PublishRequest) -> pb.PublishResponse:
        return pb.PublishResponse(info=messages.encode(self._registry.publish(request.agent)))

    def RollBack(self, request: pb.RollBackRequest) -> pb.RollBackResponse:
        return pb.RollBackResponse(info=messages.encode(self._registry.roll_back(request.name)))

    def Delete(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        self._registry.delete(request.agent)
        return pb.DeleteResponse()

    def Export(self, request: pb.ExportRequest) -> pb.ExportResponse:
        return pb.ExportResponse(file=self._registry.export(request.agent))

    def ExportOnnx(self, request: pb.ExportOnnxRequest) -> pb.ExportOnnxResponse:
        return pb.ExportOnnxResponse(file=self._registry.export_onnx(request.agent))

    def GetLocalPolicy(self, request: pb.GetLocalPolicyRequest) -> pb.GetLocalPolicyResponse:
        tag, model = self._registry.local_policy(request.agent, request.explore, request.tag)
        return pb.GetLocalPolicyResponse(tag=tag, model=model)

    def Import(self, request: pb.ImportRequest) -> pb.ImportResponse:
        return pb.ImportResponse(info=messages.encode(self._registry.import_(request.name, request.file)))
