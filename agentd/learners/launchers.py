"""The ways to run a learner's one piece of update code: on the host, eagerly on a device, or as CUDA graphs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch

from agentd.algorithms.settings import DeepSettings
from agentd.kernels import FusedKernels, Kernels
from agentd.learners.turns import Turn
from agentd.replay.regrets import Regrets
from agentd.replay.sampling import Batch, DeviceDraws, DeviceSampler, Sampler
from agentd.replay.storage import Replay, ReplayShape
from agentd_client.errors import AgentError

log = logging.getLogger(__name__)

Learn = Callable[[Batch, Turn], Any]

_capturing = threading.Lock()


class HostLauncher:
    burst = 1
    """The most updates between two looks at their results."""
    _sampler_type: type[Sampler] = Sampler

    def __init__(self, shape: ReplayShape, settings: DeepSettings, kernels: Kernels, source: np.random.Generator):
        regrets = Regrets(shape.capacity, settings.batch_size, kernels) if settings.n_step > 1 else None
        self.kernels, self.replay, self._source = kernels, Replay(shape, regrets), source
        self.sampler = self._sampler_type(self.replay, kernels, settings.batch_size, settings.n_step, settings.gamma)
        self.draws: Any = source
        self._recency = settings.recency

    def bursting(self) -> AbstractContextManager[None]:
        """Surrounds calls of `run`. Only afterwards may the replay change, or their results be read."""
        return nullcontext()

    def run(self, learn: Learn, turn: Turn) -> Any:
        """`learn(batch, turn)`. It must change only arrays, and what it does may depend only on those and the turn."""
        # The order of a log's steps says nothing of their worth.
        return learn(self.sampler.sample(self.draws, 1 if turn.is_held else self._recency, turn.share), turn)


class EagerLauncher(HostLauncher):
    burst = 64
    _sampler_type = DeviceSampler
    sampler: DeviceSampler

    def __init__(self, shape: ReplayShape, settings: DeepSettings, kernels: Kernels, source: np.random.Generator):
        super().__init__(shape, settings, kernels, source)
        self.draws = DeviceDraws(kernels.device)

    def bursting(self) -> AbstractContextManager[None]:
        self.sampler.catch_up()
        self.draws.seed_from(self._source)
        return nullcontext()


class GraphLauncher(EagerLauncher):
    """One graph for each turn. A burst has a stream to itself, so that learners overlap and acting never queues."""

    def __init__(self, shape: ReplayShape, settings: DeepSettings, kernels: Kernels, source: np.random.Generator):
        fused = FusedKernels(kernels.device) if _triton_works(kernels.device) else kernels
        super().__init__(shape, settings, fused, source)
        self._stream = torch.cuda.Stream(kernels.device)
        # The graphs may share their scratch memory, since only the last one's results are ever read.
        self._memory = torch.cuda.graph_pool_handle()
        self._graphs: dict[Turn, tuple[torch.cuda.CUDAGraph, Any]] = {}
        self._can_capture = True

    @contextmanager
    def bursting(self) -> Iterator[None]:
        super().bursting()
        self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            self._stream.synchronize()

    def run(self, learn: Learn, turn: Turn) -> Any:
        if captured := self._graphs.get(turn):
            captured[0].replay()
            return captured[1]
        # A capture only records, and needs every kernel to have been loaded.
        results = super().run(learn, turn)
        if self._can_capture:
            try:
                self._graphs[turn] = self._capture(learn, turn)
            except (RuntimeError, AgentError) as error:
                # Such as a module that reads a value back to the host. Its generator is left in the capture.
                log.warning("this agent's update cannot be a CUDA graph, so it is several times slower: %s", error)
                self._can_capture, self.draws = False, DeviceDraws(self.kernels.device)
                self.draws.seed_from(self._source)
        return results

    def _capture(self, learn: Learn, turn: Turn) -> tuple[torch.cuda.CUDAGraph, Any]:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self.draws.generator)
        # Torch deals streams from a pool for each priority, so no learner's work can land in this one.
        with _capturing, torch.cuda.stream(stream := torch.cuda.Stream(self._stream.device, priority=-1)):
            # A capture begins by resetting the generator's offset, which replays of the other graphs read.
            stream.wait_stream(self._stream)
            # Relaxed, or other threads' use of the GPU would spoil it.
            graph.capture_begin(self._memory, capture_error_mode="relaxed")
            try:
                return graph, super().run(learn, turn)
            finally:
                graph.capture_end()
                self._stream.wait_stream(stream)


def launcher_for(
    shape: ReplayShape, settings: DeepSettings, kernels: Kernels, source: np.random.Generator
) -> HostLauncher:
    if kernels.library is np:
        return HostLauncher(shape, settings, kernels, source)
    return (GraphLauncher if settings.cuda_graphs else EagerLauncher)(shape, settings, kernels, source)


@cache
def _triton_works(device: torch.device) -> bool:
    """It needs a recent GPU, a C compiler and Python's headers, which torch itself does without."""
    out, operand = torch.zeros(2, 1, 16, 16, dtype=torch.float32, device=device)
    try:
        with torch.cuda.device(device):
            FusedKernels(device).bind_product(out, operand, operand, None, False, False, False, rough=True)()
    except Exception as error:
        log.warning("Triton cannot run here, so updates on %s are slower: %s", device, error)
        return False
    return True
