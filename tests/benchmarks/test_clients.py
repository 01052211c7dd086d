"""A streamed step from C++ and TypeScript, against the same step from Python."""

import numpy as np
import pytest

from agentd_client.records import Mode
from clients.programs import LANGUAGES, Driver

OBSERVATION = np.linspace(-1, 1, 11)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_streamed_step_from(race, daemon, language):
    with Driver(language) as client, daemon.connect() as host, host.agent("hopper").stream() as stream:
        client.connect(daemon.address, {})
        client.agent("hopper")
        client.stream(Mode.EVALUATE, 1)
        client.start(OBSERVATION)
        stream.start(OBSERVATION)

        def python(steps):
            for _ in range(steps):
                stream.step(OBSERVATION, 0.0)

        race(lambda steps: client.repeatStep(OBSERVATION, steps), {"Python client": python}, steps=3000)
