"""NumPy's and SciPy's own tests, from the installed packages, with every gemm and syrk sent to the daemon."""

import re
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "chosen", "least_sent"),
    [
        (["numpy._core.tests.test_multiarray"], "dot or matmul or inner or blas", 10000),
        (["numpy._core.tests.test_einsum"], "", 500),
        (["numpy.linalg.tests"], "", 4000),
        ([f"scipy.linalg.tests.test_{name}" for name in ("blas", "fblas", "cython_blas")], "", 30),
    ],
    ids=["products", "einsum", "linalg", "scipy"],
)
def test_suite(runner, tmp_path, modules, chosen, least_sent):
    jobs_before = runner.status()["jobs_done"]
    command = [sys.executable, "-B", "-m", "pytest", "-q", "-k", chosen, "-m", "not slow", "--pyargs", *modules]
    done = runner.run("--always", "--report", "--", *command, cwd=tmp_path, timeout=1800)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr
    assert "own BLAS" not in done.stderr
    sent = int(re.search(r"matmul: (\d+) calls sent", done.stderr)[1])
    print(done.stdout.splitlines()[-1], done.stderr, sep="; ")
    assert runner.status()["jobs_done"] - jobs_before >= sent >= least_sent
