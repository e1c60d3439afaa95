import numpy as np
import pytest
from daemon_process import running_daemon
from matmuld import Client


@pytest.fixture(scope="session")
def client():
    # Less than some tests' tables of scores.
    with running_daemon("--memory", "400M") as address, Client(address) as client:
        yield client


@pytest.fixture
def rng():
    return np.random.default_rng(7)
