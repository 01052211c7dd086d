"""The floor for serving: grpc.aio on uvloop, sending each message of an Interact stream back. Prints its address."""

import grpc
import uvloop


async def echo(requests, context):
    while (raw := await context.read()) is not grpc.aio.EOF:
        await context.write(raw)


async def serve():
    handlers = {"Interact": grpc.stream_stream_rpc_method_handler(echo)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("agentd.v1.AgentService", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(f"127.0.0.1:{port}", flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve())
