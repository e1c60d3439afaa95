"""What the tests of the web interfaces share: a daemon with a token, and a way to call it."""

import sys
from pathlib import Path

import pytest
import requests

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

from daemon_process import PATIENCE_S, running_daemon  # noqa: E402


class Caller(requests.Session):
    def __init__(self, address, token=None):
        super().__init__()
        self.address, self.url, self.token = address, f"http://{address}", token
        self.trust_env = False
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, url, **options):
        return super().request(method, self.url + url if url[0] == "/" else url, **{"timeout": PATIENCE_S, **options})


@pytest.fixture(scope="module")
def daemon():
    """Its limits are small, since generated requests may describe vast arrays in a few bytes."""
    limits = ["--max-body", "16M", "--max-result", "16M", "--memory", "256M", "--max-flops", "1e10"]
    with running_daemon(*limits) as address, Caller(address) as caller:
        yield caller


@pytest.fixture(scope="module")
def guarded_daemon(tmp_path_factory):
    token_file = tmp_path_factory.mktemp("access") / "tokens"
    token_file.write_text("open-sesame\n")
    with running_daemon("--token-file", token_file) as address, Caller(address, "open-sesame") as caller:
        yield caller
