"""Short, seeded fuzzing: damaged requests and files get a typed refusal, never an internal error."""

import json
import random
from collections import Counter

import grpc
import numpy as np
import safetensors.numpy
from gymnasium import spaces

import agentd
from agentd.store import formats
from agentd_client import InvalidInput, LimitExceeded, messages, tensors
from agentd_client.records import AgentSpec
from agentd_client.v1 import agentd_pb2 as pb
from support import LINE, PUSH, SMALL, Daemon

SERVICE = "/agentd.v1.AgentService/"
SPACE = spaces.Dict({"a": spaces.Box(-1, 1, (2,)), "b": spaces.MultiDiscrete([2, 3]), "c": spaces.Discrete(2)})
ODD_VALUES = [None, -1, 0, 1e308, 2**70, "", "x", [], [[]], {}, True, [0], "NaN"]


def mutate(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 5])):
        at = generator.randrange(len(data))
        data[at : at + generator.choice([1, 1, 1, 0, 3])] = generator.randbytes(1)
    return bytes(data)


def test_damaged_requests(tmp_path):
    generator, statuses = random.Random(0), Counter()
    parts = {"a": np.float32([[0, 1]]), "b": np.int64([[1, 2]]), "c": np.int64([1])}
    batch = [tensors.encode(array, name) for name, array in parts.items()]
    mask, action = tensors.encode(np.ones((1, 2), bool)), tensors.encode(np.int64([1]))
    spec = messages.encode(AgentSpec("dqn", SPACE, spaces.Discrete(2), 0, "paper", SMALL))
    requests = {
        "Act": pb.ActRequest(agent="a", observations=batch, masks=mask),
        "Values": pb.ValuesRequest(agent="a", observations=batch, actions=action),
        "CreateAgent": pb.CreateAgentRequest(name="a", spec=spec),
    }
    with Daemon(tmp_path, "--max-agent-memory", "50MB") as daemon, grpc.insecure_channel(daemon.address) as channel:
        channel.unary_unary(SERVICE + "CreateAgent")(requests["CreateAgent"].SerializeToString())
        for method, request in list(requests.items()) * 600:
            try:
                channel.unary_unary(SERVICE + method)(mutate(request.SerializeToString(), generator))
                statuses["OK"] += 1
            except grpc.RpcError as error:
                statuses[error.code().name] += 1

        step = pb.Step(sequence=1, events=[1], observations=batch, rewards=[0], masks=mask, taken_actions=action)
        opening = pb.InteractRequest(open=pb.Open(agent="a", mode=pb.MODE_LEARN)).SerializeToString()
        for _ in range(200):
            steps = [mutate(pb.InteractRequest(step=step).SerializeToString(), generator) for _ in range(3)]
            assert len(list(channel.stream_stream(SERVICE + "Interact")(iter([opening, *steps])))) == 4
        assert not daemon.events("internal error")
    assert statuses["OK"] and statuses["INVALID_ARGUMENT"]
    assert statuses.keys() <= {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "RESOURCE_EXHAUSTED"}


def replace_somewhere(document, generator):
    while True:
        key = generator.choice(list(document) if isinstance(document, dict) else range(len(document)))
        if not (isinstance(document[key], dict | list) and document[key]) or generator.random() < 0.15:
            document[key] = generator.choice(ODD_VALUES)
            return
        document = document[key]


def test_damaged_files():
    generator, refused = random.Random(0), 0
    with agentd.embedded(device="cpu") as host:
        file = host.export(host.create("a", "td3", LINE, PUSH, settings=SMALL).name)
        for _ in range(600):
            arrays = safetensors.numpy.load(file)
            header = json.loads(arrays.pop("agentd.json").tobytes())
            replace_somewhere(header, generator)
            # A right checksum lets the damage reach the checks behind it.
            header["crc32"] = formats.checksum(arrays, header["spec"])
            crafted = safetensors.numpy.save(arrays | {"agentd.json": np.frombuffer(json.dumps(header).encode(), "u1")})
            for candidate in (crafted, mutate(file, generator)):
                try:
                    imported = host.import_("b", candidate)
                except (InvalidInput, LimitExceeded):
                    refused += 1
                else:
                    assert np.isfinite(imported.act(np.zeros((1, *imported.observation_space.shape)))).all()
                    host.delete("b")
    assert refused > 900
