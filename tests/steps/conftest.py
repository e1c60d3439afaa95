import matmuld
import pytest
from daemon_process import running_daemon
from exchange import Client


@pytest.fixture(scope="session")
def address():
    with running_daemon("--drain-s", "0") as address:
        yield address


@pytest.fixture
def client(address):
    with matmuld.Client(address, token="") as client:
        yield client
        for matrix in client.matrices():
            matrix.delete()


@pytest.fixture
def http(address):
    client = Client(address)
    yield client
    client.close()
