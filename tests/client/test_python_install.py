"""pip installs the client. It uses this environment's setuptools and NumPy, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from daemon_process import running_daemon

PACKAGE = Path(__file__).resolve().parents[2] / "client" / "python"
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-index", "--no-build-isolation", "--no-deps"]
CHECK = """
import importlib.metadata, pathlib, sys, matmuld
client = matmuld.Client(sys.argv[1])
assert client.matmul([[1.0, 2.0]], [[3.0], [4.0]]) == [[11]]
assert pathlib.Path(matmuld.__file__).parent == pathlib.Path.cwd() / "matmuld"
assert pathlib.Path("matmuld/py.typed").exists() and pathlib.Path("matmuld/dask.py").exists()
assert importlib.metadata.version("matmuld") == client.status()["version"]
assert [need for need in importlib.metadata.requires("matmuld") if "extra" not in need] == ["numpy>=1.21"]
assert "dask" not in sys.modules
"""


def run(*command, folder):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    subprocess.run(command, cwd=folder, env=env, check=True)


def wheel_of(checkout):
    run(*PIP, "wheel", *OFFLINE, "./client/python", folder=checkout)
    return next(checkout.glob("matmuld-*-py3-none-any.whl"))


def git_url_of(checkout):
    run("git", "init", "--quiet", folder=checkout)
    run("git", "add", ".", folder=checkout)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Test", folder=checkout)
    return f"git+{checkout.as_uri()}#subdirectory=client/python"


@pytest.mark.parametrize("source_of", [wheel_of, git_url_of])
def test_the_installed_client_multiplies(source_of, tmp_path):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    shutil.copytree(PACKAGE, checkout / "client" / "python")
    run(*PIP, "install", *OFFLINE, "--target", site, source_of(checkout), folder=tmp_path)
    shutil.rmtree(checkout)
    with running_daemon() as address:
        run(sys.executable, "-c", CHECK, address, folder=site)
