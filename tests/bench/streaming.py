"""The benchmark's streaming section: jobs larger than device_memory, beside cuBLASXt and the bus's own rate."""

import contextlib
import ctypes
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
from standalone import argument_parser, is_wanted, record, started, verdict

sys.path.append(str(Path(__file__).resolve().parents[2] / "client" / "python"))

from matmuld import Client  # noqa: E402

DEVICE_BYTES, SIDE, WIDTH, CROWD = 2 << 30, 20_000, 1024, 64
FLAGS = ["--device-memory", str(DEVICE_BYTES), "--max-body", "16G", "--max-result", "16G"]
XT_BLOCKS = [4096, 5000, 6667, 10_000]


def median_ms(work: Callable[[], Any], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - began))
    return statistics.median(times)


def load_cublas() -> Any:
    for name in filter(None, [os.environ.get("BENCH_CUBLAS"), "libcublas.so.13", "libcublas.so.12"]):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    return None


def call(library: Any, name: str, *arguments: Any) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"FAILED: {name} gave status {status}")


class Peer:
    """CUDA's side, for the thread that makes it. It works on the same memory as the daemon, and pins that too."""

    def __init__(self, cublas: Any, arena: Any) -> None:
        self.cublas, self.cuda, self.host = cublas, ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(arena.ctypes.data)
        context = ctypes.c_void_p()
        call(self.cuda, "cuInit", 0)
        call(self.cuda, "cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        call(self.cuda, "cuCtxSetCurrent", context)
        call(self.cuda, "cuMemHostRegister_v2", self.host, ctypes.c_size_t(arena.nbytes), 1)

    def free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        call(self.cuda, "cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def time_product(self, a: Any, b: Any, out: Any, block: int) -> tuple[float, int]:
        """The time in ms, and the most bytes of the device's memory that it takes."""
        name, number = ("cublasXtSgemm", ctypes.c_float) if a.itemsize == 4 else ("cublasXtDgemm", ctypes.c_double)
        side, one, zero = ctypes.c_size_t(len(a)), ctypes.byref(number(1)), ctypes.byref(number(0))
        at, handle = [ctypes.c_void_p(array.ctypes.data) for array in (b, a, out)], ctypes.c_void_p()
        call(self.cublas, "cublasXtCreate", ctypes.byref(handle))
        call(self.cublas, "cublasXtDeviceSelect", handle, 1, ctypes.byref(ctypes.c_int(0)))
        call(self.cublas, "cublasXtSetBlockDim", handle, block)

        def multiply() -> None:
            call(self.cublas, name, handle, 0, 0, side, side, side, one, at[0], side, at[1], side, zero, at[2], side)

        before_bytes = least_bytes = self.free_bytes()
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(multiply)
            while wait([first], timeout=0.02).not_done:
                least_bytes = min(least_bytes, self.free_bytes())
        first.result()
        time_ms = median_ms(multiply)
        call(self.cublas, "cublasXtDestroy", handle)
        return time_ms, before_bytes - least_bytes

    def bus_bytes_per_s(self) -> float:
        device, size = ctypes.c_void_p(), ctypes.c_size_t(1 << 30)
        call(self.cuda, "cuMemAlloc_v2", ctypes.byref(device), size)
        return 1e3 * size.value / median_ms(lambda: call(self.cuda, "cuMemcpyHtoD_v2", device, self.host, size), 5)


def fill(array: Any) -> None:
    """Drawing so many values would take long, so they repeat after a prime number, which no row's length shares."""
    values = np.random.default_rng(0).standard_normal(4_000_037, array.dtype)
    parts = np.split(array.reshape(-1), range(len(values), array.size, len(values)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda part: np.copyto(part, values[: len(part)]), parts))


def matrices(arena: Any, dtype: str) -> Any:
    return arena.view(dtype)[: 3 * SIDE * SIDE].reshape(3, SIDE, SIDE)


def check_product(a: Any, b: Any, out: Any) -> None:
    """Every element counts in these sums."""
    x = np.random.default_rng(0).standard_normal(len(b)).astype(a.dtype)
    expected = a @ (b @ x)
    assert np.linalg.norm(out @ x - expected) < 300 * np.finfo(a.dtype).eps * np.linalg.norm(expected)


def check_search(query: Any, rows: Any, indices: Any) -> None:
    scores = rows @ query
    np.testing.assert_allclose(scores[indices], np.sort(np.partition(scores, -10)[-10:])[::-1], 1e-4)


def time_product(client: Client, peer: Peer, operands: Any) -> tuple[float, dict[int, tuple[float, int]]]:
    fill(operands[:2])
    a, b, out = operands
    client.matmul(a, b, out=out)
    check_product(a, b, out)
    our_ms = median_ms(lambda: client.matmul(a, b, out=out))
    by_block = {block: peer.time_product(a, b, out, block) for block in XT_BLOCKS}
    check_product(a, b, out)
    return our_ms, by_block


def time_searches(client: Client, queries: Any, rounds: int) -> float:
    """The median time of a scan, while each query has a caller that asks again and again."""
    rows = client.matrix("rows")

    def ask(query: Any) -> list[float]:
        return [(client.search(query, rows), time.perf_counter())[1] for _ in range(rounds)]

    with ThreadPoolExecutor(len(queries)) as pool:
        ends = np.sort(np.concatenate(list(pool.map(ask, queries))))
    # The replies of one scan come within milliseconds of one another.
    return float(1e3 * np.median(np.diff(ends[np.diff(ends, prepend=0) > 0.04])))


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    cublas = load_cublas()
    if not cublas:
        print("\nThe section `streaming` is left out, since cuBLAS was not found.")
        return
    with started(options, *FLAGS) as daemon, Client(daemon.address) as client:
        arena = client.empty(3 * SIDE * SIDE * 8, np.uint8)
        peer = Peer(cublas, arena)
        print(
            "\n## Larger than the device\n\n| with `--device-memory 2G` | ms | beside | ms | speed over it | target |"
        )
        print("|---|--:|---|--:|--:|---|")

        def report(row: str, our_ms: float, other: str, their_ms: float, target: float) -> None:
            record(options, row, "", "matmuld", our_ms)
            record(options, row, "", other, their_ms)
            ratio = their_ms / our_ms
            print(f"| {row} | {our_ms:.0f} | {other} | {their_ms:.0f} | {ratio:.2f} | {verdict(ratio, target)} |")

        for name, dtype in ("f32", "f4"), ("f64", "f8"):
            if is_wanted(options, f"streamed-{name}"):
                our_ms, by_block = time_product(client, peer, matrices(arena, dtype))
                for block, (their_ms, taken_bytes) in by_block.items():
                    other = f"cuBLASXt, blocks of {block} in {taken_bytes / 2**30:.1f} GiB"
                    report(f"{SIDE}³ {name}", our_ms, other, their_ms, 2)
        if not is_wanted(options, "streamed-search"):
            return
        rows = arena[: 4 * DEVICE_BYTES].view(np.float32).reshape(-1, WIDTH)
        fill(rows)
        queries = np.random.default_rng(1).standard_normal((CROWD, WIDTH), np.float32)
        check_search(queries[0], rows, client.search(queries[0], client.put("rows", rows))[1])
        bus_ms = 1e3 * rows.nbytes / peer.bus_bytes_per_s()
        for callers in 1, CROWD:
            time_searches(client, queries[:callers], 2)
            our_ms = time_searches(client, queries[:callers], 5)
            report(f"a scan of {rows.shape} f32, {callers} searching", our_ms, "the bus", bus_ms, 0.8)


if __name__ == "__main__":
    main()
