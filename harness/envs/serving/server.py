"""Start-up and shutdown of `harness serve-env`."""

import contextlib
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from agentd.common import access, listening, logs, terminal
from agentd.common.environments.layers import lift_time_limit
from agentd_client import AgentError, InvalidInput, spaces
from agentd_client.addresses import Address
from harness.envs.remote import description
from harness.envs.remote.link import SERVICE, TOKEN_VARIABLE
from harness.envs.remote.specs import specs_of, wire_known
from harness.envs.serving.session import Session
from harness.envs.serving.worlds import Worlds
from harness.envs.task import Task
from harness.files import digest

log = logging.getLogger(__name__)

# Beyond one for each world: for health checks, and for telling a client that the worlds are all in use.
_SPARE_CALLS = 64
_CLOSE_SECONDS = 5


def serve(task: Task, address: Address, security: access.Security, most_worlds: int) -> None:
    """Runs until SIGTERM or SIGINT."""
    if task.is_remote:
        raise InvalidInput(f"{task.name} is already served; serve-env takes an environment of this machine")
    security.check(address)
    tokens = access.Tokens(security, f"this environment needs a valid token; set {TOKEN_VARIABLE}")
    worlds, calls = Worlds(task, most_worlds), most_worlds + _SPARE_CALLS
    # A stream keeps its thread, so a step runs with no hand-over, and a slow one holds up no other.
    server = grpc.server(ThreadPoolExecutor(calls), options=listening.OPTIONS, maximum_concurrent_rpcs=calls)
    server.add_generic_rpc_handlers(_handlers(task, worlds, tokens))
    checks = health.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    checks.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    address = listening.bind(server, address, security)

    logs.configure()
    log.setLevel(logging.INFO)
    stop = threading.Event()
    terminal.on_stop(lambda *_: stop.set())
    server.start()
    log.info("listening", extra={"address": str(address), "env": task.name, "max_worlds": most_worlds})
    stop.wait()
    server.stop(grace=None)
    if not worlds.wait_until_closed(_CLOSE_SECONDS):
        log.error("stopped with an environment still busy")
        # An ordinary exit would wait for its thread.
        os._exit(1)
    log.info("stopped")


def _handlers(task: Task, worlds: Worlds, tokens: access.Tokens) -> list[grpc.GenericRpcHandler]:
    """Makes one instance first, so that a mistake shows at once, not at the first client."""
    with contextlib.closing(task.build()) as env:
        specs = specs_of(env.observation_space, env.action_space)
        wiring = wire_known(specs, env.observation_space, env.action_space)
        about = description.Description(
            name=task.slug if task.is_file else task.label,
            arguments_digest=digest(repr(sorted(task.recorded.items()))),
            time_limit=lift_time_limit(env),
            renders=env.render_mode == "rgb_array",
            render_fps=env.metadata.get("render_fps") or None,
            observation_space=spaces.encode(env.observation_space).SerializeToString(),
            action_space=spaces.encode(env.action_space).SerializeToString(),
        ).model_dump_json()

    def guarded(answer: Callable[[Any], Any]) -> Callable[[Any, grpc.ServicerContext], Any]:
        def handle(requests: Any, context: grpc.ServicerContext) -> Any:
            try:
                tokens.check(context.invocation_metadata(), writes=True)
            except AgentError as error:
                context.abort(grpc.StatusCode[error.status], str(error))
            return answer(requests)

        return handle

    process: Any = grpc.stream_stream_rpc_method_handler(guarded(lambda sent: Session(worlds, specs, wiring).run(sent)))
    # As a stream, the call is refused before its request is read.
    describe: Any = grpc.stream_unary_rpc_method_handler(guarded(lambda requests: about.encode()))
    return [
        grpc.method_handlers_generic_handler(SERVICE, {"Process": process}),
        grpc.method_handlers_generic_handler(description.SERVICE, {description.METHOD: describe}),
    ]
