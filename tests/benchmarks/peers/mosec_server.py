"""An 11-256-256-3 policy in NumPy behind Mosec, which reads its own flags. Bodies are float32 rows, both ways.

STREAMS is the number of clients. Each route /WORKERS/BATCH is one way to serve them.
"""

import itertools
import os

import mosec
import numpy as np

WIDTHS = 11, 256, 256, 3


def ways(streams):
    """Worker processes, and the most requests in a batch."""
    if streams == 1:
        return [(1, 1)]
    return [(1, streams), (1, streams // 2), (2, streams // 2), (2, streams // 4)]


class Policy(mosec.Worker):
    def __init__(self):
        super().__init__()
        random = np.random.default_rng(0)
        self.layers = [
            [random.uniform(-1, 1, shape).astype(np.float32) / inputs**0.5 for shape in ((inputs, outputs), outputs)]
            for inputs, outputs in itertools.pairwise(WIDTHS)
        ]

    def deserialize(self, data):
        return data

    def forward(self, data):
        """Without batching, Mosec gives and takes one request rather than a list."""
        return self.answer(data) if isinstance(data, list) else self.answer([data])[0]

    def answer(self, data):
        values = np.frombuffer(b"".join(data), np.float32).reshape(-1, WIDTHS[0])
        for weight, bias in self.layers[:-1]:
            values = values @ weight
            values += bias
            np.maximum(values, 0, out=values)
        weight, bias = self.layers[-1]
        return list(np.tanh(values @ weight + bias).reshape(len(data), -1))

    def serialize(self, data):
        return data.tobytes()


if __name__ == "__main__":
    server = mosec.Server()
    for workers, batch in ways(int(os.environ["STREAMS"])):
        server.append_worker(Policy, num=workers, max_batch_size=batch, max_wait_time=1, route=f"/{workers}/{batch}")
    server.run()
