"""Where the Python client connects, how long it waits, and what it sends again."""

import contextlib
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import matmuld
import numpy as np
import pytest
from arrays import assert_product, random_array
from daemon_process import PATIENCE_S, running_daemon
from matmuld import Client, _connection

A, B = random_array((9, 13)), random_array((13, 6))


@pytest.fixture
def free_address():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return f"127.0.0.1:{spare.getsockname()[1]}"


def test_the_default_is_the_address_that_the_daemon_listens_on(monkeypatch):
    monkeypatch.delenv("MATMUL_URL", raising=False)
    assert Client().url == "http://127.0.0.1:8080"


def test_no_proxy_is_used(monkeypatch, free_address):
    for name in "http_proxy", "HTTP_PROXY", "all_proxy":
        monkeypatch.setenv(name, f"http://{free_address}")
    with running_daemon() as address, Client(address, "") as client:
        assert_product(client.matmul(A, B), A, B)


@pytest.mark.parametrize("rows", [9, 30_000], ids=["http", "shared"])
def test_a_call_waits_for_a_restart(free_address, rows):
    a = random_array((rows, 13))
    with Client(free_address, "") as client, ThreadPoolExecutor(1) as threads:
        with running_daemon("--listen", free_address):
            client.matmul(a, B)
        pytest.raises(matmuld.ConnectionFailed, client.check_ready)
        call = threads.submit(client.matmul, a, B)
        time.sleep(0.1)
        with running_daemon("--listen", free_address):
            assert_product(call.result(), a, B)


def test_the_wait_for_a_restart_needs_an_earlier_connection_and_ends(free_address, monkeypatch):
    with Client(free_address, "", retry_s=5) as known:
        with running_daemon("--listen", free_address):
            for_dask = known._without_awaiting_restarts()
            known.status(), for_dask.status()
        waits = []
        monkeypatch.setattr(time, "sleep", waits.append)
        pytest.raises(matmuld.ConnectionFailed, Client(free_address, "").status)
        pytest.raises(matmuld.ConnectionFailed, for_dask.status)
        assert not waits
        with pytest.raises(matmuld.ConnectionFailed, match="refused"):
            known.status()
        assert 4 <= sum(waits) <= 5


@contextlib.contextmanager
def one_connection(folder, serve, **options):
    """A client whose first connection is given to serve(), and which must make no other."""
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as threads:
        listener.bind(f"{folder}/socket")
        listener.listen()
        listener.settimeout(PATIENCE_S)

        def accept():
            with listener.accept()[0] as connection, connection.makefile("rwb") as stream:
                serve(stream)

        served = threads.submit(accept)
        with Client(f"unix:{folder}/socket", "", **options) as client:
            yield client
        served.result()
        listener.setblocking(False)
        pytest.raises(BlockingIOError, listener.accept)


def read_request(stream, pause_s=0):
    head = b"".join(iter(stream.readline, b"\r\n"))
    left = int(head.partition(b"Content-Length:")[2])
    while left and (piece := stream.read(min(left, 1 << 17))):
        left -= len(piece)
        time.sleep(pause_s)


def answer(stream):
    stream.write(b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 16\r\n\r\n{"first_row": 7}')
    stream.flush()


@pytest.mark.parametrize("call", [lambda client: client.append("w", A), lambda client: client.submit(A, B)])
def test_a_request_whose_reply_is_lost_is_not_sent_again(tmp_path, call):
    def serve(stream):
        read_request(stream)
        answer(stream)
        read_request(stream)

    with one_connection(tmp_path, serve, timeout_s=10) as client:
        client.status()
        with pytest.raises(matmuld.ConnectionFailed, match="closed"):
            call(client)


def test_timeout_s_bounds_each_wait_and_not_a_whole_upload(tmp_path):
    def serve(stream):
        read_request(stream, pause_s=0.02)
        with contextlib.suppress(BrokenPipeError):
            answer(stream)

    np.save(tmp_path / "rows.npy", np.zeros(16 << 20, "i1"))
    with one_connection(tmp_path, serve, timeout_s=1.5) as client:
        assert client.append("w", tmp_path / "rows.npy") == 7


@pytest.mark.parametrize(
    "membership, files, allowed_cores, polls",
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000"}, 16, True),
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000"}, 2, False),
        ("0::/pod/box", {"pod/box/cpu.max": "800000 100000"}, 16, True),
        ("0::/pod/box", {"pod/box/cpu.max": "800000 100000", "pod/cpu.max": "50000 100000"}, 16, False),
        ("0::/not/mounted", {"cpu.max": "200000 100000"}, 16, False),
        ("3:cpu,cpuacct:/box", {"cpu/box/cpu.cfs_quota_us": "-1", "cpu/box/cpu.cfs_period_us": "1000"}, 16, True),
        ("3:cpu,cpuacct:/box", {"cpu/box/cpu.cfs_quota_us": "1000", "cpu/box/cpu.cfs_period_us": "1000"}, 16, False),
    ],
)
def test_polling_needs_spare_cores(tmp_path, monkeypatch, membership, files, allowed_cores, polls):
    for name, text in {**files, "membership": f"4:memory:/other\n{membership}"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(matmuld._cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(matmuld._cores, "_MOUNT", tmp_path)
    monkeypatch.setattr(_connection, "quota_cores", matmuld._cores.quota_cores.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(allowed_cores))
    with socket.socket() as unconnected:
        assert _connection.Connection(unconnected, 1)._poll_s == polls
