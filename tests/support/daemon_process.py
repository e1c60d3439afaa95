"""A real daemon on a free loopback port, for Python tests. It reads the same TEST_ variables as daemon.h."""

import contextlib
import http.client
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

PATIENCE_S = 180
BUILD = Path(__file__).resolve().parents[2] / "build"


def _is_ready(address):
    with contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_S)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200


def _wait_until_ready(process, log_path):
    deadline = time.monotonic() + PATIENCE_S
    while process.poll() is None and time.monotonic() < deadline:
        listening = re.search(r"listening on http(s?)://(\S+)\s", log_path.read_text(errors="replace"))
        # One that speaks TLS is not asked: its first job waits for the device.
        if listening and (listening[1] or _is_ready(listening[2])):
            return listening[2]
        time.sleep(0.02)
    raise RuntimeError("the daemon never became ready")


@contextlib.contextmanager
def daemon_process(*flags, exit_status=0, folder=None):
    """Yields the process and its HOST:PORT, and fails unless it then ends with that status."""
    cache_dir = os.path.abspath(os.environ.get("TEST_CACHE_DIR") or BUILD / "test-cache")
    env = {name: value for name, value in os.environ.items() if not name.startswith("MATMULD_")}
    env.update(
        MATMULD_LISTEN="127.0.0.1:0",
        MATMULD_DEVICES=os.environ.get("TEST_DEVICE") or "0",
        MATMULD_WARM_UP="false",
        MATMULD_CACHE_DIR=cache_dir,
        POCL_CACHE_DIR=f"{cache_dir}/pocl",
    )
    program = os.path.abspath(os.environ.get("TEST_DAEMON") or BUILD / "matmuld")
    with tempfile.NamedTemporaryFile("ab") as log:
        process = subprocess.Popen([program, *flags], env=env, cwd=folder, stdout=log, stderr=log)
        try:
            yield process, _wait_until_ready(process, Path(log.name))
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(PATIENCE_S)
            process.kill()
            if process.wait() != exit_status:
                tail = Path(log.name).read_text(errors="replace")[-6000:]
                raise RuntimeError(f"the daemon exited with {process.returncode}. Its log ends:\n{tail}")


@contextlib.contextmanager
def running_daemon(*flags):
    with daemon_process(*flags) as (_, address):
        yield address
