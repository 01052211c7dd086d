"""Python processes that step local streams flat out: ADDRESS AGENT STREAMS ROWS SECONDS.

For each line of input, they all run for SECONDS, and this prints their steps a second.
"""

import multiprocessing
import sys
import time

import numpy as np
import onnxruntime  # noqa: F401 (once, before forking)

import agentd_client

EPISODE_STEPS = 1000


def play(pipe, address, name, rows):
    with agentd_client.connect(address, patience=60) as host:
        agent = host.agent(name)
        seen = np.random.default_rng(0).normal(size=(rows, *agent.observation_space.shape)).astype(np.float32)
        if rows == 1:
            stream, outcome = agent.stream(local=True), (seen[0], 1.0, False, False)
        else:
            stream, outcome = agent.vector_stream(rows, local=True), (seen, np.ones(rows), *np.zeros((2, rows), bool))
        stream.start(outcome[0])
        step = 0
        pipe.send(0)
        while end := pipe.recv():
            first = step
            while time.monotonic() < end:
                step += 1
                stream.step(*outcome) if step % EPISODE_STEPS else stream.start(outcome[0])
            pipe.send((step - first) * rows)


if __name__ == "__main__":
    address, name, (streams, rows, seconds) = *sys.argv[1:3], map(int, sys.argv[3:])
    context, pipes = multiprocessing.get_context("fork"), []
    for _ in range(streams):
        ours, theirs = context.Pipe()
        context.Process(target=play, args=(theirs, address, name, rows), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    for pipe in pipes:
        pipe.recv()
    for _ in sys.stdin:
        started = time.monotonic()
        for pipe in pipes:
            pipe.send(started + seconds)
        print(sum(pipe.recv() for pipe in pipes) / (time.monotonic() - started), flush=True)
