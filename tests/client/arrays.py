"""Random operands, and the API's error bound against a wider type."""

import ml_dtypes
import numpy as np

generator = np.random.default_rng(1)


def random_array(shape, dtype=np.float32):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values = generator.uniform(-1, 1, shape)
    return np.asarray(values + 1j * generator.uniform(-1, 1, shape) if dtype.kind == "c" else values).astype(dtype)


def assert_product(result, a, b, dtype=np.float32):
    assert result.dtype == dtype
    if result.dtype.kind == "i":
        np.testing.assert_array_equal(result, (a.astype(np.int64) @ b.astype(np.int64)).astype(dtype), strict=True)
        return
    eps = float(ml_dtypes.finfo(dtype).eps)
    wide = np.promote_types(np.longdouble if eps < 1e-10 else np.float64, dtype if result.dtype.kind == "c" else "f4")
    a, b = a.astype(wide), b.astype(wide)
    exact = a @ b
    sum_eps = min(eps, 2.0**-23) * (2 if result.dtype.kind == "c" else 1)
    bound = (a.shape[-1] + 4) * sum_eps * (abs(a) @ abs(b))
    assert result.shape == exact.shape
    assert np.all(abs(result.astype(wide) - exact) <= bound + eps / 2 * (abs(exact) + bound))
