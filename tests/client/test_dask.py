"""The Dask extra, with a local cluster of two worker processes and three real daemons."""

import contextlib
import http.client
import os
import re
import signal
import socket

import dask.array as da
import matmuld
import ml_dtypes
import numpy as np
import pandas as pd
import psutil
import pytest
from arrays import assert_product, random_array
from daemon_process import running_daemon
from dask import distributed
from matmuld import Client
from matmuld.dask import choose_grid, matmul

MAX_BODY = 256 << 10
# 6 x 4 and 4 x 2 blocks, ragged at the edges. Each of three daemons owns two rows of the result's blocks.
A, B = random_array((700, 450)), random_array((450, 250))
CHUNK = 128


def daemon(*flags):
    return running_daemon("--max-body", str(MAX_BODY), *flags)


def lazy(array):
    return da.from_array(array, chunks=CHUNK)


def metric(address, sample):
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
    return sum(float(value) for value in re.findall(rf"(?m)^matmuld_{sample}\S* (\S+)$", text))


def traffic(addresses):
    """For each daemon: blocks sent to it, bytes sent to it, and its jobs."""
    samples = 'http_requests_total{method="PUT"', "http_received_bytes_total", "jobs_done_total"
    return np.array([[metric(address, sample) for address in addresses] for sample in samples])


def assert_each_block_is_sent_once(addresses):
    """Every daemon needs all of b, and each block of a is needed by one."""
    before = traffic(addresses)
    assert_product(matmul(lazy(A), lazy(B), addresses).compute(), A, B)
    blocks, sent_bytes, jobs = traffic(addresses) - before
    assert list(blocks) == [2 * 4 + 4 * 2] * 3
    header_bytes = 128 * (blocks.sum() + 2)
    assert sent_bytes.sum() == A.nbytes + 3 * B.nbytes + header_bytes
    assert jobs.sum() == 6 * 4 * 2 + 1
    assert [Client(address).matrices() for address in addresses] == [[]] * 3


@pytest.fixture(scope="module", autouse=True)
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def addresses():
    with daemon() as first, daemon() as second, daemon() as third:
        yield [first, second, third]


def test_operands_beyond_max_body_travel_as_little_as_they_can(addresses):
    with pytest.raises(matmuld.TooLarge):
        Client(addresses[0]).put("b", B)
    assert_each_block_is_sent_once(addresses)


def test_so_do_operands_beyond_the_smallest_store(addresses):
    with daemon("--store-memory", "600K") as small:
        assert_each_block_is_sent_once([*addresses[:2], small])


def test_a_daemon_with_no_store_gets_its_operands_with_each_request():
    with running_daemon("--store-memory", "0") as address:
        assert_product(matmul(lazy(A[:200]), lazy(B), [address]).compute(), A[:200], B)


def test_a_daemon_is_killed_midway(addresses):
    class Doomed(Client):
        def matmul(self, a, b, c=None, **options):
            """It dies holding blocks and a partial sum."""
            if isinstance(c, matmuld.Matrix):
                os.kill(self.process_id, signal.SIGKILL)
            return super().matmul(a, b, c, **options)

    others = set(psutil.Process().children())
    with pytest.raises(RuntimeError, match="exited with -9"), daemon() as address:
        doomed = Doomed(address)
        (doomed.process_id,) = (child.pid for child in set(psutil.Process().children()) - others)
        # Two rounds: Dask's retries save the first, and the second is planned for the daemons that are left.
        result = matmul(lazy(A), lazy(B), [addresses[0], doomed, addresses[1]], round_bytes=4 * CHUNK * CHUNK * 4)
    assert_product(result.compute(), A, B)
    assert [Client(address).matrices() for address in addresses] == [[]] * 3


@pytest.mark.parametrize(
    ("a_type", "b_type", "dtype"),
    [("i1", "i1", "i4"), ("u1", "f4", "f4"), ("f2", "f2", "f2"), (ml_dtypes.bfloat16,) * 3, ("f4", "c8", "c8")],
)
def test_types_and_unlike_chunks(addresses, a_type, b_type, dtype):
    a, b = random_array((20, 70), a_type), random_array((70, 9), b_type)
    result = matmul(da.from_array(a, chunks=(11, 30)), da.from_array(b, chunks=(50, 9)), addresses)
    assert result.dtype == dtype
    assert_product(result.compute(), a, b, dtype)


@pytest.mark.parametrize(("a", "b"), [(A[:0, :5], B[:5, :3]), (A[:4, :0], B[:0, :3])])
def test_empty_operands(addresses, a, b):
    assert_product(matmul(lazy(a), lazy(b), addresses).compute(), a, b)


def test_tasks_prefer_their_daemons_host(addresses, cluster):
    result = matmul(lazy(A[:4, :5]), lazy(B[:5, :3]), addresses)
    (task,) = (cluster.cluster.scheduler.tasks[future.key] for future in distributed.futures_of(result))
    assert task.host_restrictions == {"127.0.0.1"}
    assert task.loose_restrictions


def test_masks_and_labels_are_not_dropped(addresses):
    with pytest.raises(ValueError, match="filled"):
        matmul(np.ma.masked_greater(A[:4, :5], 0), B[:5, :3], addresses)
    with pytest.raises(ValueError, match="filled"):
        matmul(da.ma.masked_greater(lazy(A[:4, :5]), 0), B[:5, :3], addresses)
    with pytest.raises(ValueError, match="labels"):
        matmul(pd.DataFrame(A[:4, :2], columns=["x", "y"]), pd.DataFrame(B[:2, :3], ["y", "x"]), addresses)


def test_mistakes_are_named(addresses):
    def fail(block):
        raise OSError("the disk is gone")

    a, b = lazy(A), lazy(B)
    for arguments, options, kind, mention in [
        ((a, a, addresses), {}, ValueError, "inner sizes"),
        ((a[a[:, 0] > 0], b, addresses), {}, ValueError, "compute_chunk_sizes"),
        ((a, b, addresses[0]), {}, ValueError, "a list"),
        ((a.rechunk(-1), b, addresses), {}, ValueError, "max_body.*rechunk"),
        ((a, b, addresses), {"activation": "relu"}, TypeError, "activation"),
        ((a, b, addresses), {"precision": "high"}, matmuld.BadRequest, "high"),
        ((a, b.map_blocks(fail, meta=B[:0]), addresses), {}, OSError, "the disk is gone"),
    ]:
        with pytest.raises(kind, match=mention):
            matmul(*arguments, **options)
    with socket.socket() as unlistening, pytest.raises(matmuld.Unavailable, match="no daemon is ready.*refused"):
        unlistening.bind(("127.0.0.1", 0))
        matmul(a, b, [f"127.0.0.1:{unlistening.getsockname()[1]}"])


def test_the_grid_keeps_every_daemon_busy_and_copies_the_smaller_operand_more():
    assert choose_grid(4, (8, 8), 1, 1) == (2, 2)
    assert choose_grid(4, (8, 8), 100, 1) == (4, 1)
    assert choose_grid(4, (8, 8), 1, 100) == (1, 4)
    assert choose_grid(1000, (2, 3), 1, 1) == (2, 3)
    assert choose_grid(1000, (200, 200), 1, 1) in ((25, 40), (40, 25))
