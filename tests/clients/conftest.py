import pytest

from clients.programs import LANGUAGES, Driver


@pytest.fixture(params=LANGUAGES)
def language(request):
    return request.param


@pytest.fixture
def client(language, daemon):
    with Driver(language) as driver:
        driver.connect(daemon.address, {})
        yield driver


@pytest.fixture
def transport():
    """The Python client that the others are held to uses the same daemon."""
    return "remote"
