"""Programs that know nothing of the daemon: programs.py NAME runs one. Each checks its own results."""

import concurrent.futures
import contextlib
import multiprocessing
import os
import socket
import sys
import tempfile

import numpy as np


def random(shape, dtype="f8", seed=0):
    rng = np.random.default_rng([seed, *shape])
    values = rng.uniform(-1, 1, shape)
    return (values + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def check(result, a, b, addend=0):
    """A sample of rows, in long double, which no BLAS computes."""
    rows = slice(None, None, max(len(a) // 8, 1))
    wide = np.clongdouble if a.dtype.kind == "c" else np.longdouble
    exact = a[rows].astype(wide) @ b.astype(wide) + np.broadcast_to(addend, result.shape)[rows]
    np.testing.assert_allclose(result[rows], exact, rtol=0, atol=4 * len(b) * np.finfo(result.dtype).eps)


def numpy_products():
    for dtype in ("f4", "f8", "c8", "c16"):
        a, b = random((70, 50), dtype), random((50, 90), dtype)
        check(a @ b, a, b)
        check(np.asfortranarray(a) @ b[:, 3:80], a, b[:, 3:80])
        check(a.T @ a, a.T, a)
    a, b = random((900, 700)), random((700, 1100))
    check(a @ b, a, b)
    check(a @ a.T, a, a.T)


def scipy_products():
    from scipy.linalg import blas

    a, b, c = random((50, 70), "c16"), random((50, 90), "c16"), random((70, 90), "c16")
    check(blas.zgemm(0.5j, a, b, -1, c, trans_a=2), 0.5j * a.conj().T, b, -c)
    a = random((1000, 40))
    for is_lower in (False, True):
        kept = np.triu(np.ones((1000, 1000), bool), 1) if is_lower else np.tri(1000, k=-1, dtype=bool)
        c = random((1000, 1000))
        result = blas.dsyrk(1, a, 1, np.where(kept, np.nan, c), lower=is_lower)
        assert np.isnan(result[kept]).all()
        check(np.where(kept, (result - c).T + c, result), a, a.T, c)


def one_product(seed=0):
    a, b = random((300, 200), seed=seed), random((200, 400), seed=seed)
    check(a @ b, a, b)


def threads_and_forks():
    one_product()
    with multiprocessing.get_context("fork").Pool(3) as children, concurrent.futures.ThreadPoolExecutor(4) as threads:
        forked = children.map_async(one_product, range(12))
        list(threads.map(one_product, range(12, 24)))
        forked.get()
    one_product()


def large_products():
    a, b = random((700, 600), "f4"), random((600, 800), "f4")
    for _ in range(12):
        result = a @ b
    check(result, a, b)


def accumulate():
    """Says when the second product is about to begin."""
    from scipy.linalg import blas

    a, b, c = random((1500, 3000)), random((3000, 1600)), random((1500, 1600))
    total = np.asfortranarray(c)
    for count in range(1, 4):
        blas.dgemm(1, a, b, 1, total, overwrite_c=True)
        if count == 1:
            print(flush=True)
    check(total[:, :40], 3 * a, b[:, :40], c[:, :40])
    check(total[:, -40:], 3 * a, b[:, -40:], c[:, -40:])


def open_descriptors():
    return [int(name) for name in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{name}")]


def closed_descriptors():
    """Gives every number that a product has left open to files, and then to sockets with a message waiting."""
    one_product()
    os.closerange(3, 256)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(8)]
        one_product()
        for index, file in enumerate(files):
            file.write(b"%d" % index)
        assert [os.pread(file.fileno(), 99, 0) for file in files] == [b"%d" % index for index in range(8)]
    for descriptor in open_descriptors()[3:]:
        one_product()
        near, far = socket.socketpair()
        far.send(b"waiting")
        os.dup2(near.fileno(), descriptor)
        one_product()
        assert os.read(descriptor, 99) == b"waiting" and os.write(descriptor, b"reply") and far.recv(99) == b"reply"


def closed_streams():
    os.close(0)
    os.close(1)
    one_product()
    descriptors = open_descriptors()
    assert min(descriptors) == 2 and not any(os.get_inheritable(number) for number in descriptors if number > 2)


def exceptions():
    """Prints what NumPy raises. The last row's last element is the only one out of range."""
    np.seterr(all="raise")
    for dtype in ("f4", "f8", "c8", "c16"):
        limits = np.finfo(dtype)
        for x, y in (
            (limits.max, 4),
            (np.inf, 0),
            (limits.tiny, limits.tiny),
            (limits.tiny, 0.3),
            (limits.smallest_subnormal, 0.3),
            (0, 0),
        ):
            a, b = random((7, 5), dtype), random((5, 9), dtype) / 8
            a[-1], b[0] = 0, 0
            a[-1, 0], b[0, -1] = x, y
            try:
                print(dtype, (a @ b)[-1, -1])
            except FloatingPointError as error:
                print(dtype, error)


def overflow_with_beta():
    from scipy.linalg import blas

    a, b, c = random((70, 50)), random((50, 90)), random((70, 90))
    a[0, 0], b[0, 0] = 1e200, 1e200
    result = blas.dgemm(1, a, b, 1, c)
    assert result[0, 0] == np.inf
    check(result[1:, 1:], a[1:], b[:, 1:], c[1:, 1:])


def product_on_request():
    one_product()
    print(flush=True)
    input()
    try:
        one_product()
    except KeyboardInterrupt:
        sys.exit(3)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
