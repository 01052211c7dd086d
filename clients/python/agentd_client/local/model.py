"""One set of an agent's weights, run by onnxruntime."""

import numpy as np

from agentd_client.errors import Diverged, InvalidInput
from agentd_client.layout import ActionLayout, Observations, fits_float32
from agentd_client.records import LocalPolicy


class Model:
    def __init__(self, policy: LocalPolicy, actions: ActionLayout) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise InvalidInput("a local stream needs the `local` extra: pip install onnxruntime") from None
        options = onnxruntime.SessionOptions()
        # The other cores are the simulator's.
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session = onnxruntime.InferenceSession(policy.model, options, ["CPUExecutionProvider"])
        self.tag, self._actions = policy.tag, actions
        shapes = {port.name: port.shape for port in self._session.get_inputs()}
        self._inputs = [name for name in shapes if name.startswith("observation")]
        self._outputs = [port.name for port in self._session.get_outputs()]
        self._draws = shapes["draws"][1] if "draws" in shapes else 0
        self._generator = np.random.default_rng()

    def act(self, observations: Observations, masks: np.ndarray | None) -> np.ndarray:
        inputs, actions = dict(zip(self._inputs, observations, strict=True)), self._actions
        rows = len(observations[0])
        if actions.choices:
            inputs["mask"] = np.ones((rows, actions.choices), bool) if masks is None else masks
        if self._draws:
            inputs["draws"] = self._generator.random((rows, self._draws), np.float32)
        parts = self._session.run(self._outputs, inputs)
        chosen = actions.join(parts) if actions.is_nested else parts[0]
        if actions.controls and not fits_float32(chosen):
            raise Diverged("the agent's outputs are no longer finite")
        return chosen
