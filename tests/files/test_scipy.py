"""A stored matrix in SciPy's solvers, which must never fetch it."""

import matmuld
import numpy as np
import pytest
from scipy.sparse import linalg

RNG = np.random.default_rng(3)


@pytest.fixture
def no_fetching(monkeypatch):
    monkeypatch.delattr(matmuld.Matrix, "get")


def as_f32(matrix):
    return linalg.LinearOperator(matrix.shape, matrix.matvec, matrix.rmatvec, dtype="f4")


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64", "c128", "i8"])
def test_svds(client, no_fetching, dtype):
    x = RNG.integers(-9, 9, (31, 17)) + (1j * RNG.integers(-9, 9, (31, 17)) if dtype == "c128" else 0)
    stored = client.put("x", x, dtype=dtype)
    for matrix, expected in ((stored, x), (stored.T, x.T)):
        u, s, vt = linalg.svds(as_f32(matrix) if matrix.dtype.itemsize == 2 else matrix, k=3)
        np.testing.assert_allclose(s[::-1], np.linalg.svd(x, compute_uv=False)[:3], rtol=1e-4)
        np.testing.assert_allclose(expected @ vt.conj().T, u * s, atol=0.01)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_solvers(client, no_fetching, dtype):
    root, b = RNG.integers(-2, 3, (40, 40)), RNG.standard_normal(40)
    x = root @ root.T + 40 * np.eye(40)
    stored, solution, largest = client.put("x", x, dtype=dtype), np.linalg.solve(x, b), np.linalg.eigvalsh(x)[-1]
    for solve in (linalg.cg, linalg.gmres, linalg.bicg, linalg.minres, linalg.lsqr, linalg.lsmr):
        np.testing.assert_allclose(solve(stored, b)[0], solution, atol=1e-4, err_msg=solve.__name__)
    for eigen in () if stored.dtype.itemsize == 2 else (linalg.eigsh, linalg.eigs):
        np.testing.assert_allclose(eigen(stored, k=1)[0], largest, rtol=1e-4)
    block = RNG.standard_normal((40, 2))
    np.testing.assert_allclose(linalg.lobpcg(stored, block, maxiter=200)[0].max(), largest, rtol=1e-4)
    operator = as_f32(stored) if dtype == "bf16" else linalg.aslinearoperator(stored)
    np.testing.assert_allclose((2 * operator).H @ block, 2 * x @ block, atol=1e-9)


def test_numpy_fetches_a_handle(client):
    x = RNG.standard_normal((3, 5), "f4")
    stored = client.put("x", x)
    np.testing.assert_array_equal(np.asarray(stored), x, strict=True)
    np.testing.assert_array_equal(np.array(stored.T, "f8"), x.T.astype("f8"), strict=True)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(stored, copy=False)
