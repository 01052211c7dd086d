"""Start-up and shutdown."""

import asyncio
import gc
import logging
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from agentd.common import listening
from agentd.common.access import Security, Tokens
from agentd.hosting.registry import Registry
from agentd.server.metrics import Metrics
from agentd.server.service import Service
from agentd_client.addresses import Address
from agentd_client.messages import SERVICE

log = logging.getLogger(__name__)

_THREADS = 256


def serve(registry: Registry, address: Address, security: Security, metrics: Address | None) -> None:
    """Runs until SIGTERM or SIGINT, then saves every learner."""
    try:
        uvloop.run(_run(registry, address, security, metrics))
    finally:
        registry.close()
    log.info("stopped")


async def _run(registry: Registry, address: Address, security: Security, metrics_address: Address | None) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    tokens, metrics = Tokens(security), Metrics(registry) if metrics_address else None
    server = grpc.aio.server(
        handlers=[Service(registry, tokens, metrics).handler()],
        interceptors=[tokens],
        options=listening.OPTIONS,
        maximum_concurrent_rpcs=registry.limits.streams + 1024,
    )
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    await checks.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    facts = {"address": str(listening.bind(server, address, security))}
    if metrics and metrics_address:
        facts["metrics"] = str(metrics.serve(metrics_address))
    await server.start()
    # A full collection would otherwise walk all of torch's objects, and pause every client.
    gc.freeze()
    log.info("listening", extra=facts | {"store": str(registry.store.root), "device": registry.devices.name})

    await stop.wait()
    log.info("stopping")
    await checks.enter_graceful_shutdown()
    await server.stop(grace=0.5)
    await loop.shutdown_default_executor()
    # While the handlers are still in place, so that a second signal cannot cut the saves short.
    registry.close()
