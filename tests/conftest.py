import importlib
import os
import uuid

import pytest
from hypothesis import settings

import agentd
from support import LINE, SMALL, TWO, Daemon

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Tests run side by side, and must never reach the user's own store or daemon.
os.environ["OMP_NUM_THREADS"] = "1"
for variable in [name for name in os.environ if name.startswith("AGENTD_")]:
    del os.environ[variable]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow_remotely") and item.callspec.params["transport"] == "remote":
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not importlib.import_module("torch").cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _private_default_store(tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTD_STORE", str(tmp_path / "default-store"))


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """Shared, so use names of your own in it, and start a `Daemon` for anything drastic."""
    with Daemon(tmp_path_factory.mktemp("daemon"), "--device", "cpu") as running:
        yield running


@pytest.fixture(params=["embedded", "remote"])
def transport(request):
    return request.param


@pytest.fixture
def store(transport, request, tmp_path):
    return request.getfixturevalue("daemon").store if transport == "remote" else tmp_path / "store"


@pytest.fixture
def host(transport, request, store):
    remote = transport == "remote"
    with request.getfixturevalue("daemon").connect() if remote else agentd.embedded(store, device="cpu") as opened:
        yield opened


@pytest.fixture
def name():
    return f"agent-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def create(host):
    """Makes a small, quick learner with a fresh name."""

    def make(algorithm="adaadqn", observations=LINE, actions=TWO, *, seed=0, recipe="tuned", **given):
        name = f"agent-{uuid.uuid4().hex[:12]}"
        return host.create(name, algorithm, observations, actions, seed=seed, recipe=recipe, settings=SMALL | given)

    return make
