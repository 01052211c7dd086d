"""Agents in a daemon."""

import os
import weakref

import numpy as np

from agentd_client import addresses, messages, tensors
from agentd_client.connection import Connection, File
from agentd_client.host import Host
from agentd_client.layout import Layout, Observations
from agentd_client.records import (
    AgentInfo,
    AgentSpec,
    AgentSummary,
    AlgorithmInfo,
    LocalPolicy,
    Open,
    RecentEpisode,
    Stats,
)
from agentd_client.remote_channel import RemoteChannel
from agentd_client.v1 import agentd_pb2 as pb


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    ca: File | None = None,
    certificate: File | None = None,
    key: File | None = None,
    insecure: bool = False,
    timeout: float = 120.0,
    patience: float = 10.0,
) -> Host:
    """Connects to the daemon at HOST:PORT, tls://HOST:PORT or unix:PATH.

    `ca` is the PEM file that signed the daemon's certificate; `certificate` and `key` are for mutual
    TLS. `insecure` lets a token leave this machine without TLS. Left out, these come from AGENTD_SERVER,
    AGENTD_TOKEN, AGENTD_CA, AGENTD_CERTIFICATE, AGENTD_KEY and AGENTD_INSECURE=1.

    Each call and each step must be answered within `timeout` seconds. A daemon that is starting or
    restarting is awaited for `patience` seconds.
    """
    connection = Connection(
        addresses.Address.parse(address or os.getenv("AGENTD_SERVER") or addresses.DEFAULT),
        token=token or os.getenv("AGENTD_TOKEN"),
        ca=ca,
        certificate=certificate,
        key=key,
        insecure=insecure,
        timeout=timeout,
        patience=patience,
    )
    try:
        connection.wait()
    except BaseException:
        connection.close()
        raise
    return Host(RemoteTransport(connection))


class RemoteTransport:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._read, self._write = connection, connection.read, connection.write
        self._channels: weakref.WeakValueDictionary[int, RemoteChannel] = weakref.WeakValueDictionary()

    def algorithms(self) -> list[AlgorithmInfo]:
        return [messages.decode(row) for row in self._read("ListAlgorithms", pb.ListAlgorithmsRequest()).algorithms]

    def agents(self) -> list[AgentSummary]:
        return [messages.decode(row) for row in self._read("ListAgents", pb.ListAgentsRequest()).agents]

    def create(self, name: str, spec: AgentSpec) -> AgentInfo:
        request = pb.CreateAgentRequest(name=name, spec=messages.encode(spec))
        return messages.decode(self._write("CreateAgent", request).info)

    def describe(self, agent: str) -> AgentInfo:
        return messages.decode(self._read("GetAgent", pb.GetAgentRequest(agent=agent)).info)

    def stats(self, agent: str) -> Stats:
        return messages.decode(self._read("GetStats", pb.GetStatsRequest(agent=agent)).stats)

    def recent_episodes(self, agent: str) -> list[RecentEpisode]:
        response = self._read("GetRecentEpisodes", pb.GetRecentEpisodesRequest(agent=agent))
        return [messages.decode(episode) for episode in response.episodes]

    def act(self, agent: str, layout: Layout, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        batch = tensors.encode_observations(observations, layout)
        request = pb.ActRequest(agent=agent, observations=batch, masks=tensors.encode_optional(masks))
        return tensors.decode(self._read("Act", request).actions).copy()

    def values(self, agent: str, layout: Layout, observations: Observations, actions: np.ndarray) -> np.ndarray:
        batch = tensors.encode_observations(observations, layout)
        request = pb.ValuesRequest(agent=agent, observations=batch, actions=tensors.encode(actions))
        return tensors.decode(self._read("Values", request).values).copy()

    def open(self, request: Open) -> RemoteChannel:
        channel = RemoteChannel(self._connection, request)
        self._channels[id(channel)] = channel
        channel.connect()
        return channel

    def pretrain(self, name: str, done: int, total: int) -> tuple[int, int]:
        response = self._write("Pretrain", pb.PretrainRequest(name=name, done=done, total=total))
        return response.done, response.total

    def save(self, name: str, score: float | None, prunable: bool) -> int:
        return self._write("Save", pb.SaveRequest(name=name, score=score, prunable=prunable)).version

    def publish(self, agent: str) -> AgentInfo:
        return messages.decode(self._write("Publish", pb.PublishRequest(agent=agent)).info)

    def roll_back(self, name: str) -> AgentInfo:
        return messages.decode(self._write("RollBack", pb.RollBackRequest(name=name)).info)

    def delete(self, agent: str) -> None:
        self._write("Delete", pb.DeleteRequest(agent=agent))

    def export(self, agent: str) -> bytes:
        return self._read("Export", pb.ExportRequest(agent=agent)).file

    def export_onnx(self, agent: str) -> bytes:
        return self._read("ExportOnnx", pb.ExportOnnxRequest(agent=agent)).file

    def local_policy(self, agent: str, explore: bool, tag: str) -> LocalPolicy:
        """A client that has a model need not wait for a daemon that is away."""
        call = self._connection.call if tag else self._read
        response = call("GetLocalPolicy", pb.GetLocalPolicyRequest(agent=agent, explore=explore, tag=tag))
        return LocalPolicy(response.tag, response.model)

    def is_answering(self) -> bool:
        return self._connection.is_answering()

    def import_(self, name: str, file: bytes) -> AgentInfo:
        return messages.decode(self._write("Import", pb.ImportRequest(name=name, file=file)).info)

    def close(self) -> None:
        for channel in list(self._channels.values()):
            channel.close()
        self._connection.close()
