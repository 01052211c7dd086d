"""A dm_env_rpc server that shares no code with ours: `python stranger.py` prints its port, and serves.

A dial turns to where it is pushed. The world's `controls` setting picks the actions, and `touchy` makes it end the
stream over a setting that it does not know. With `teams`, a player must join with a `team`. It takes no seed, and
prints the credentials that it is sent.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc, tensor_spec_utils
from dm_env_rpc.v1.tensor_utils import pack_tensor, unpack_tensor


def spec(name, dtype, shape=(), low=None, high=None):
    made = pb.TensorSpec(name=name, dtype=dtype, shape=shape)
    if low is not None:
        tensor_spec_utils.set_bounds(made, low, high)
    return made


OBSERVATIONS = {
    70: spec("dial.angle", pb.FLOAT, [2], [-50.0, -60.0], [50.0, 60.0]),
    5: spec("[red]ticks", pb.INT32, [], 0, 4),
    9: spec("caption", pb.STRING),
    11: spec("reward", pb.FLOAT),
    12: spec("discount", pb.DOUBLE),
}
CONTROLS = {
    "paddle": {3: spec("paddle", pb.INT8, [], -1, 1)},
    "levers": {8: spec("left", pb.FLOAT, [], 0.0, 2.0), 4: spec("right", pb.DOUBLE, [2], -1.0, 1.0)},
    "switches": {8: spec("gear", pb.UINT64, [], 1, 3), 4: spec("light", pb.BOOL)},
    "endless": {1: spec("count", pb.INT32)},
}


class Dial(dm_env_rpc_pb2_grpc.EnvironmentServicer):
    def Process(self, requests, context):
        print("authorization:", dict(context.invocation_metadata()).get("authorization"), flush=True)
        ticks, settings = None, {}
        for request in requests:
            kind = request.WhichOneof("payload")
            if kind == "create_world":
                settings = {key: unpack_tensor(value) for key, value in request.create_world.settings.items()}
                actions = CONTROLS[settings.get("controls", "paddle")]
                specs = pb.ActionObservationSpecs(actions=actions, observations=OBSERVATIONS)
                print("created", flush=True)
                yield pb.EnvironmentResponse(create_world={"world_name": uuid.uuid4().hex})
            elif kind == "reset" and request.reset.settings:
                assert not settings.get("touchy")
                yield pb.EnvironmentResponse(error={"message": "no settings here"})
            elif kind == "join_world" and settings.get("teams") and "team" not in request.join_world.settings:
                yield pb.EnvironmentResponse(error={"code": 3, "message": "pick a team"})
            elif kind in ("join_world", "reset"):
                ticks = None
                yield pb.EnvironmentResponse(**{kind: {"specs": specs}})
            elif kind == "step":
                push = 0.0
                if ticks is not None:
                    pushes = {uid: unpack_tensor(request.step.actions[uid]) for uid in actions}
                    assert all(list(pushes[uid].shape) == actions[uid].shape for uid in actions)
                    push = sum(uid * np.sum(value, dtype=float) for uid, value in pushes.items())
                ticks = 0 if ticks is None else ticks + 1
                # A lone value stands for the whole tensor.
                angle = pb.Tensor(floats={"array": [np.random.uniform(-9, 9)]}, shape=[2])
                values = {5: np.int32(ticks), 9: "hello", 11: np.float32(push), 12: float(settings.get("discount", 0))}
                tensors = {70: angle} | {uid: pack_tensor(value) for uid, value in values.items()}
                wanted = {uid: tensors[uid] for uid in request.step.requested_observations}
                state, ticks = (pb.TERMINATED, None) if ticks == 4 else (pb.RUNNING, ticks)
                yield pb.EnvironmentResponse(step={"state": state, "observations": wanted})
            else:
                print(kind, flush=True)
                yield pb.EnvironmentResponse(**{kind: {}})


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(16))
    dm_env_rpc_pb2_grpc.add_EnvironmentServicer_to_server(Dial(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    server.wait_for_termination()
