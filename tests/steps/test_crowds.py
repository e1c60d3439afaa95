"""Requests that wait together run as one, and each caller gets what it would have got alone.

Operands are small whole numbers unless a test says otherwise, so every type has one right answer, ties included.
"""

import contextlib
import functools
import io
import re
import socket
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import matmuld
import ml_dtypes
import numpy as np
import pytest
from daemon_process import running_daemon

CALLERS, WIDTH, ROWS = 12, 72, 1500
DTYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64, np.int8, np.int64]
rng = np.random.default_rng(1)


@pytest.fixture(scope="module")
def address():
    with running_daemon("--drain-s", "0", "--max-flops", "1e18") as address:
        yield address


def whole(shape, dtype=np.float32, largest=1):
    real = rng.integers(-largest, largest + 1, shape)
    return (real + 1j * rng.integers(-1, 2, shape) if np.dtype(dtype).kind == "c" else real).astype(dtype)


def wide(array):
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def best(scores, top_k):
    indices = np.argsort(-scores, axis=-1, kind="stable")[..., :top_k]
    return np.take_along_axis(scores, indices, axis=-1), indices


def shared_count(client):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    metrics = opener.open(client.url + "/metrics").read().decode()
    return int(re.search(r"^matmuld_jobs_shared_total (\d+)", metrics, re.MULTILINE)[1])


@contextlib.contextmanager
def busy_device(client):
    """Requests then wait for a slice of this job, which is long enough for all of a crowd to arrive."""
    depth = 500_000 if client.devices()[0]["type"] == "cpu" else 5_000_000
    ones = {"data": [1], "dtype": "f32", "shape": [1024, depth], "strides": [0, 0]}
    job = client.submit_steps([{"op": "matmul", "a": "x", "b": "x", "trans_b": True, "kernel": "naive"}], {"x": ones})
    try:
        while job.describe()["state"] == "queued":
            time.sleep(0.01)
        yield
    finally:
        job.delete()


def run_as_crowd(client, calls):
    """Each call checks its own reply. They are repeated until most have shared a run, since the daemon serves callers
    one at a time while it compiles the kernels for a batch."""
    for call in calls:
        call()
    deadline = time.monotonic() + 150
    with ThreadPoolExecutor(len(calls)) as threads:
        while time.monotonic() < deadline:
            before = shared_count(client)
            with busy_device(client):
                list(threads.map(lambda call: call(), calls))
            if shared_count(client) - before >= len(calls) // 2:
                return
            time.sleep(0.3)
    pytest.fail("the requests never ran as one")


def expecting(expected, function, *operands, **options):
    def call():
        got = function(*operands, **options)
        for actual, right in zip(got, expected) if isinstance(expected, tuple) else [(got, expected)]:
            assert actual.shape == right.shape
            np.testing.assert_array_equal(wide(actual), right)

    return call


def queries_of(caller, dtype=np.float32):
    """A vector, or one to three rows."""
    return whole((WIDTH,) if caller % 4 == 0 else (caller % 4, WIDTH), dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_products_with_any_number_of_rows(client, dtype):
    w = whole((WIDTH, ROWS), dtype)
    stored = client.put("w", w)
    rows = [queries_of(caller, dtype) for caller in range(CALLERS)]
    run_as_crowd(client, [expecting(wide(x) @ wide(w), client.matmul, x, stored) for x in rows])


@pytest.mark.parametrize("bias", ["sent", "sent for each row", "one stored", "each its own stored"])
def test_products_with_an_addend_and_an_activation(client, bias):
    w, common = whole((ROWS, WIDTH)), whole(ROWS, largest=9)
    stored, stored_common, calls = client.put("w", w), client.put("bias", common), []
    for caller in range(CALLERS):
        x = queries_of(caller)
        c = whole((*x.shape[:-1], ROWS) if bias == "sent for each row" else ROWS, largest=9)
        given = client.put(f"bias{caller}", c) if bias == "each its own stored" else c
        c, given = (common, stored_common) if bias == "one stored" else (c, given)
        expected = np.maximum(x @ w.T + c, 0)
        calls.append(expecting(expected, client.matmul, x, stored.T, given, activation="relu"))
    run_as_crowd(client, calls)


def test_a_stored_matrix_on_the_left_and_operands_that_are_views(client):
    w = whole((ROWS, WIDTH))
    stored = client.put("w", w)
    columns = [np.asfortranarray(whole((WIDTH, 2))) for _ in range(CALLERS)]
    run_as_crowd(client, [expecting(w @ x, client.matmul, stored, x) for x in columns])
    rows = [np.asfortranarray(whole((3, WIDTH))) for _ in range(CALLERS)]
    run_as_crowd(client, [expecting(x @ w.T, client.matmul, x, stored.T) for x in rows])


@pytest.mark.parametrize("verify", [False, True])
def test_products_with_different_top_k(client, verify):
    w = whole((WIDTH, ROWS), largest=20)
    stored, calls = client.put("w", w), []
    for caller in range(CALLERS):
        x, top_k = queries_of(caller), 1 + 2 * caller
        calls.append(expecting(best(x @ w, top_k), client.matmul, x, stored, top_k=top_k, verify=verify))
    run_as_crowd(client, calls)


@pytest.mark.parametrize(("dtype", "metric"), [(np.float16, "dot"), (np.float32, "l2"), (np.int8, "dot")])
def test_searches_with_different_top_k(client, dtype, metric):
    rows, mask = whole((ROWS, WIDTH), dtype, 20), rng.integers(0, 2, ROWS).astype(np.int8)
    stored, stored_mask, calls = client.put("rows", rows), client.put("mask", mask), []
    for caller in range(CALLERS):
        x, top_k = queries_of(caller), 1 + 2 * caller
        scores = x @ wide(rows).T if metric == "dot" else -((x[..., None, :] - wide(rows)) ** 2).sum(axis=-1)
        scores, indices = best(np.where(mask, scores, -np.inf), top_k)
        expected = (scores if metric == "dot" else -scores, indices)
        calls.append(expecting(expected, client.search, x, stored, top_k=top_k, metric=metric, mask=stored_mask))
    run_as_crowd(client, calls)


@pytest.mark.parametrize("differing", ["sent masks", "stored masks", "label", "threshold"])
@pytest.mark.parametrize(("dtype", "row_count"), [(np.float16, 5000), (np.float32, ROWS), (np.float32, 100_000)])
def test_searches_with_different_filters(client, dtype, row_count, differing):
    rows, labels = whole((row_count, WIDTH), dtype, 20), rng.integers(0, 9, row_count)
    stored, stored_labels, calls = client.put("rows", rows), client.put("labels", labels), []
    for caller in range(CALLERS):
        x, top_k, mask = queries_of(caller, dtype), 1 + caller, rng.integers(0, 2, row_count).astype(np.int8)
        scores, label = wide(x) @ wide(rows).T, rng.integers(0, 9, x.shape[:-1] if caller % 2 else ())
        threshold = int(best(scores, 5)[0].min())
        filters, keeps = {
            "sent masks": ({"mask": mask}, mask),
            "stored masks": ({"mask": client.put(f"mask{caller}", mask)}, mask),
            "label": ({"labels": stored_labels, "label": label[()]}, labels == label[..., None]),
            "threshold": ({"threshold": threshold}, scores >= threshold),
        }[differing]
        scores, indices = best(np.where(keeps, scores, -np.inf), top_k)
        expected = (scores, np.where(np.isfinite(scores), indices, -1))
        calls.append(expecting(expected, client.search, x, stored, top_k=top_k, **filters))
    run_as_crowd(client, calls)


@pytest.mark.parametrize("kind", ["few rows", "screened", "too alike to screen"])
def test_searches_that_name_their_device_keep_their_bits(client, kind):
    rows = rng.standard_normal((ROWS if kind == "few rows" else 100_000, WIDTH), np.float32)
    stored = client.put("rows", rows[np.arange(len(rows)) % 2] + rows / 1e4 if kind == "too alike to screen" else rows)
    search = functools.partial(client.search, metric="cosine", device=client.devices()[0]["id"])
    queries = rng.standard_normal((CALLERS, WIDTH), np.float32)
    run_as_crowd(client, [expecting(search(x, stored), search, x, stored) for x in queries])


def test_a_chain_of_steps_on_stored_weights(client):
    first, bias, second = whole((WIDTH, 90)), whole(90), whole((90, WIDTH))
    for name, array in (("first", first), ("bias", bias), ("second", second)):
        client.put(name, array)
    steps = [
        {"op": "matmul", "a": "x", "b": "first", "c": "bias", "activation": "relu", "as": "hidden"},
        {"op": "einsum", "equation": "...i,ij->...j", "a": "hidden", "b": "second", "as": "y"},
        {"op": "add", "a": "y", "b": "x", "beta": 2},
    ]
    rows = [queries_of(caller) for caller in range(CALLERS)]
    expected = [np.maximum(x @ first + bias, 0) @ second + 2 * x for x in rows]
    run_as_crowd(client, [expecting(y, client.steps, steps, {"x": x}) for x, y in zip(rows, expected)])


def test_steps_that_mix_a_callers_own_rows(client):
    w = whole((WIDTH, 5))
    client.put("w", w)
    steps = [{"op": "matmul", "a": "x", "b": "w", "as": "y"}, {"op": "matmul", "a": "y", "b": "y", "trans_b": True}]
    rows = [whole((3, WIDTH)) for _ in range(CALLERS)]
    run_as_crowd(client, [expecting(x @ w @ (x @ w).T, client.steps, steps, {"x": x}) for x in rows])


def test_tiny_products_that_share_nothing(client):
    pairs = [(whole((5, 7), largest=9), whole((7, 3), largest=9)) for _ in range(CALLERS)]
    run_as_crowd(client, [expecting(a @ b, client.matmul, a, b) for a, b in pairs])


def test_a_named_device_gives_the_bits_that_a_caller_would_get_alone(client):
    stored = client.put("w", rng.standard_normal((19, 16), np.float32))
    multiply = functools.partial(client.matmul, device=client.devices()[0]["id"])
    rows = [rng.standard_normal((13, 19), np.float32) for _ in range(CALLERS)]
    run_as_crowd(client, [expecting(multiply(x, stored), multiply, x, stored) for x in rows])


def within_the_bound(function, x, w, *operands, **options):
    """For a product of x and w. A row that holds a NaN or an infinity must give no finite number."""

    def call():
        got = function(*operands, **options)
        with np.errstate(all="ignore"):
            right, bound = wide(x) @ wide(w), (WIDTH + 8) * 2.0**-23 * (np.abs(wide(x)) @ np.abs(wide(w)))
        if isinstance(got, tuple):
            assert not np.isfinite(x).all() or set(got[1]) == set(best(right, len(got[1]))[1])
            got, right, bound = got[0], right[got[1]], bound[got[1]]
        assert (np.abs(got - right) <= bound).all() if np.isfinite(x).all() else not np.isfinite(got).any()

    return call


@pytest.mark.parametrize("searches", [False, True])
@pytest.mark.parametrize("extreme", [np.nan, np.inf, 1e38, 1e-30])
def test_one_callers_values_do_not_reach_another(client, extreme, searches):
    w = rng.standard_normal((ROWS, WIDTH), np.float32) / 100
    stored, rows = client.put("w", w), rng.standard_normal((CALLERS, WIDTH), np.float32)
    rows[3, 5] = extreme
    rows[7] = extreme * rng.uniform(0.5, 1, WIDTH)
    function, operand = (client.search, stored) if searches else (client.matmul, stored.T)
    run_as_crowd(client, [within_the_bound(function, x, w.T, x, operand) for x in rows])


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1), (ml_dtypes.bfloat16, 2.0**-128)])
def test_a_selection_stays_exact_among_other_callers_rows(client, dtype, scale):
    """The weights are large enough for a GPU's matrix units, or are subnormal."""
    w = (rng.standard_normal((2048, 4096)) * scale).astype(dtype)
    stored, calls = client.put("w", w), []
    for caller in range(CALLERS):
        picked = rng.integers(len(w), size=2)
        one_hot = (picked[:, None] == np.arange(len(w))).astype(dtype)
        other = functools.partial(client.matmul, rng.standard_normal(one_hot.shape).astype(dtype), stored)
        calls.append(expecting(wide(w[picked]), client.matmul, one_hot, stored) if caller % 3 == 1 else other)
    run_as_crowd(client, calls)


def test_a_selection_that_a_step_computes_stays_exact_too(client):
    w = rng.standard_normal((2048, 4096), np.float32)
    client.put("w", w)
    steps = [{"op": "add", "a": "x", "b": "x", "as": "doubled"}, {"op": "matmul", "a": "doubled", "b": "w"}]
    calls = []
    for caller in range(CALLERS):
        picked = rng.integers(len(w), size=2)
        halves = (picked[:, None] == np.arange(len(w))).astype(np.float32) / 2
        other = functools.partial(client.steps, steps, {"x": rng.standard_normal(halves.shape, np.float32)})
        calls.append(expecting(wide(w[picked]), client.steps, steps, {"x": halves}) if caller % 3 == 1 else other)
    run_as_crowd(client, calls)


def test_one_callers_error_is_its_own(client):
    client.put("w", w := whole((WIDTH, 40)))
    steps = [{"op": "matmul", "a": "x", "b": "w", "as": "y"}, {"op": "add", "a": "y", "b": "y", "dtype": "i8"}]
    rows = [whole(WIDTH) for _ in range(CALLERS)]
    calls = [expecting(2 * x @ w, client.steps, steps, {"x": x}) for x in rows]
    run_as_crowd(client, calls)

    def overflow():
        with pytest.raises(matmuld.BadRequest, match="i8 cannot hold"):
            client.steps(steps, {"x": 1000 * w[:, 0]})

    with ThreadPoolExecutor(CALLERS + 1) as threads, busy_device(client):
        list(threads.map(lambda call: call(), [*calls[:6], overflow, *calls[6:]]))


def test_callers_who_time_out_leave_or_replace_the_matrix(client, address):
    """Each version of the matrix is the first times a number, so a reply shows which version it came from."""
    w = whole((WIDTH, ROWS))
    stored, rows = client.put("w", w), [whole(WIDTH) for _ in range(CALLERS)]
    acknowledged = [1]

    def multiply(x):
        oldest, got = acknowledged[0], client.matmul(x, stored)
        assert any(np.array_equal(got, version * (x @ w)) for version in range(oldest, acknowledged[0] + 2))

    def time_out():
        with contextlib.suppress(matmuld.Timeout):
            client.matmul(rows[0], stored, timeout_ms=1)

    def disconnect():
        body = io.BytesIO()
        np.save(body, rows[0])
        host, port = address.rsplit(":", 1)
        with socket.create_connection((host, int(port))) as connection:
            head = f"POST /v1/matmul?b=w HTTP/1.1\r\nHost: localhost\r\nContent-Length: {body.tell()}\r\n\r\n"
            connection.sendall(head.encode() + body.getvalue())
            time.sleep(0.01)

    def cancel():
        client.submit(rows[0], stored).delete()

    def replace():
        time.sleep(0.03)
        client.put("w", (acknowledged[0] + 1) * w)
        acknowledged[0] += 1

    calls = [functools.partial(multiply, x) for x in rows]
    for _ in range(3):
        run_as_crowd(client, [*calls[:4], time_out, disconnect, *calls[4:8], cancel, replace, time_out, *calls[8:]])
