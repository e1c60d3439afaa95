"""The benchmark's crowds section: many callers with a row each, beside a library that is handed whole batches."""

import argparse
import contextlib
import http.client
import io
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from standalone import (
    Daemon,
    argument_parser,
    faiss_name,
    is_wanted,
    narrowed,
    npy_header,
    record,
    started,
    verdict,
    widened,
)

BODY_COUNT, BATCH_ROWS, CHECKED_REPLIES = 2048, 64, 8
COMPILING_S = 3
WRITES_PER_S, WRITE_ROUNDS, RATE_BESIDE_WRITES = 100, 3, 0.8
ON_BATCHES, BY_ROWS, LONE_CALLER = "the peer on batches", "the peer by rows", "a lone caller"


class Row(NamedTuple):
    name: str
    kind: str  # a search's metric, or logits, layer or layers
    dtype: str
    shape: tuple[int, int]
    targets: dict[str, float]  # the least rate of the largest crowd, over each of these
    p99_target_ms: float = 0

    @property
    def top_k(self) -> int:
        return {"dot": 10, "cosine": 10, "logits": 5}.get(self.kind, 0)

    @property
    def width(self) -> int:
        return self.shape[1] if self.top_k else self.shape[0]


GPU_ROWS = [
    Row("crowd-search", "dot", "f16", (1_000_000, 768), {ON_BATCHES: 0.75}, 10),
    Row("crowd-cosine", "cosine", "f32", (500_000, 768), {ON_BATCHES: 0.75}, 10),
    Row("crowd-logits", "logits", "f32", (50_000, 2048), {ON_BATCHES: 0.5}),
    Row("crowd-layer", "layer", "bf16", (4096, 14336), {BY_ROWS: 2}),
    Row("crowd-layers", "layers", "bf16", (4096, 14336), {BY_ROWS: 2}),
]
CPU_ROWS = [
    Row("crowd-search", "dot", "f32", (200_000, 384), {ON_BATCHES: 2, LONE_CALLER: 3}),
    Row("crowd-cosine", "cosine", "f32", (200_000, 384), {ON_BATCHES: 2, LONE_CALLER: 3}),
    Row("crowd-logits", "logits", "f32", (20_000, 1024), {}),
    Row("crowd-layer", "layer", "f32", (2048, 7168), {}),
    Row("crowd-layers", "layers", "f32", (2048, 7168), {}),
]


def target_of(row: Row) -> str:
    steps = [
        {"op": "matmul", "a": "x", "b": "w0", "activation": "relu", "as": "h"},
        {"op": "matmul", "a": "h", "b": "w1"},
    ]
    return {
        "logits": f"/v1/matmul?b=w0&trans_b=true&top_k={row.top_k}",
        "layer": "/v1/matmul?b=w0",
        "layers": f"/v1/steps?steps={quote(json.dumps(steps))}",
    }.get(row.kind, f"/v1/search?b=w0&metric={row.kind}&top_k={row.top_k}")


def body_of(row: Row, query: Any) -> bytes:
    """Steps take named arrays, and safetensors are the simplest."""
    header = npy_header(query)
    if row.kind == "layers":
        names = {"x": {"dtype": row.dtype.upper(), "shape": query.shape, "data_offsets": [0, query.nbytes]}}
        document = json.dumps(names).encode().ljust(120)
        header = len(document).to_bytes(8, "little") + document
    return header + bytes(query.tobytes())


def best_rate(work: Callable[[], Any], finish: Callable[[], Any] = lambda: None) -> float:
    """Calls a second, in the best of three turns."""
    rates, calls = [], 1
    while len(rates) < 3:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        finish()
        took_s = time.perf_counter() - began
        if took_s < 0.03:
            calls *= 2
        else:
            rates.append(calls / took_s)
    return max(rates)


class Peer:
    """Holds a row's matrices in its own library. For a cosine, they are normalised beforehand."""

    name = ""

    def __init__(self, row: Row) -> None:
        self.row = row
        shapes = [row.shape, row.shape[::-1]][: 1 + (row.kind == "layers")]
        self.matrices = [self.random(shape) for shape in shapes]
        self.stored = [self.to_host(matrix) for matrix in self.matrices]
        self.matrices[0] = self.prepared(self.matrices[0])

    def random(self, shape: tuple[int, int]) -> Any:
        return np.random.default_rng(shape).standard_normal(shape, np.float32)

    def to_host(self, array: Any) -> Any:
        return array

    def prepared(self, vectors: Any) -> Any:
        return vectors / (vectors * vectors).sum(1)[:, None] ** 0.5 if self.row.kind == "cosine" else vectors

    def product(self, queries: Any, matrices: list[Any]) -> Any:
        if self.row.top_k:
            return self.prepared(queries) @ matrices[0].T
        hidden = queries @ matrices[0]
        return hidden.clip(0) @ matrices[1] if self.row.kind == "layers" else hidden

    def expected(self, queries: Any) -> Any:
        """Whole products in f32, before any top_k."""
        return self.product(widened(queries), self.matrices)

    def rates(self, queries: Any) -> dict[str, float]:
        raise NotImplementedError


class HostPeer(Peer):
    def rates(self, queries: Any) -> dict[str, float]:
        work: Callable[[Any], Any] = self.with_numpy
        self.name = "NumPy"
        if self.row.kind in ("dot", "cosine"):
            import faiss

            self.name, self.index = faiss_name(), faiss.IndexFlatIP(self.row.width)
            self.index.add(self.matrices[0])
            work = self.with_faiss
        batches = best_rate(lambda: work(queries[:BATCH_ROWS]))
        return {ON_BATCHES: BATCH_ROWS * batches, BY_ROWS: best_rate(lambda: work(queries[:1]))}

    def with_faiss(self, queries: Any) -> Any:
        return self.index.search(self.prepared(queries), self.row.top_k)

    def with_numpy(self, queries: Any) -> Any:
        product = self.product(queries, self.matrices)
        return np.argpartition(product, -self.row.top_k) if self.row.top_k else product


class TorchPeer(Peer):
    name = "PyTorch"

    def __init__(self, row: Row) -> None:
        import torch

        self.torch = torch
        self.dtype = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}[row.dtype]
        torch.manual_seed(0)
        super().__init__(row)

    def random(self, shape: tuple[int, int]) -> Any:
        return self.torch.randn(shape, dtype=self.dtype, device="cuda")

    def to_host(self, array: Any) -> Any:
        if self.row.dtype == "bf16":
            return array.view(self.torch.int16).cpu().numpy().view("V2")
        return array.cpu().numpy()

    def expected(self, queries: Any) -> Any:
        wide = [matrix.float() for matrix in self.matrices]
        return self.product(self.torch.from_numpy(widened(queries)).cuda(), wide).cpu().numpy()

    def rates(self, queries: Any) -> dict[str, float]:
        torch, host_batch = self.torch, self.torch.from_numpy(widened(queries[:BATCH_ROWS])).to(self.dtype)

        def run(on_device: Any) -> Any:
            product = self.product(on_device, self.matrices)
            return product.topk(self.row.top_k) if self.row.top_k else [product]

        batch, plain_row, pinned_row = host_batch.cuda(), host_batch[:1], host_batch[:1].pin_memory()
        pinned_results = [result.cpu().pin_memory() for result in run(batch[:1])]

        def through_pinned_memory() -> None:
            for pinned, result in zip(pinned_results, run(pinned_row.cuda(non_blocking=True))):
                pinned.copy_(result, non_blocking=True)
            torch.cuda.synchronize()

        def through_plain_memory() -> Any:
            return [result.cpu() for result in run(plain_row.cuda())]

        batches = best_rate(lambda: run(batch), torch.cuda.synchronize)
        return {
            ON_BATCHES: BATCH_ROWS * batches,
            BY_ROWS: max(map(best_rate, (through_pinned_memory, through_plain_memory))),
        }


class Turn(NamedTuple):
    took_s: float
    times_ms: Any
    replies: dict[int, bytes]


def figures_of(turns: Sequence[Turn]) -> tuple[float, float, float]:
    """The rate, the median and the 99th percentile."""
    times_ms = np.concatenate([turn.times_ms for turn in turns])
    median_ms, p99_ms = np.percentile(times_ms, [50, 99])
    return len(times_ms) / sum(turn.took_s for turn in turns), median_ms, p99_ms


class Crowd:
    """Runs crowd.c on one row's requests."""

    def __init__(self, options: argparse.Namespace, peer: Peer, folder: str) -> None:
        self.options, self.peer, self.row, self.bodies = options, peer, peer.row, Path(folder, "bodies")
        normal = np.random.default_rng(1).standard_normal((BODY_COUNT, self.row.width), np.float32)
        self.queries = narrowed(normal, self.row.dtype)
        self.bodies.write_bytes(b"".join(body_of(self.row, query[None]) for query in self.queries))

    def turn(self, daemon: Daemon, callers: int, seconds: float) -> Turn:
        threads = max(1, len(os.sched_getaffinity(0)) // 3)
        with tempfile.TemporaryDirectory(dir=self.bodies.parent) as folder:
            words = [daemon.port, target_of(self.row), self.bodies, BODY_COUNT, callers, threads, seconds, folder]
            took_s = float(subprocess.check_output([self.options.build / "tests/bench/crowd", *map(str, words)]))
            times_ms = np.concatenate([np.fromfile(path, np.float32) for path in Path(folder).glob("times-*")])
            sample = list(Path(folder).glob("reply-*"))[:CHECKED_REPLIES]
            return Turn(took_s, times_ms, {int(path.name.split("-")[1]): path.read_bytes() for path in sample})

    def warm_turn(self, daemon: Daemon, callers: int, seconds: float) -> Turn:
        """A turn in which no program was built, nor seemed to be on its way: a crowd is served singly meanwhile."""
        patience_ends = time.monotonic() + COMPILING_S
        while True:
            before, shared = daemon.programs(), daemon.jobs_shared()
            turn = self.turn(daemon, callers, seconds)
            if daemon.programs()[0] != before[0]:
                patience_ends = time.monotonic() + COMPILING_S
            is_batched = callers == 1 or daemon.jobs_shared() - shared > len(turn.times_ms) / 2
            if daemon.programs() == before and (is_batched or time.monotonic() > patience_ends):
                self.check(turn.replies)
                return turn

    def write_until(self, daemon: Daemon, kind: str, turn: Future[Turn]) -> float:
        """Gives the writes a second. They leave the best rows as they were, so that replies can still be checked."""
        matrix, random = self.peer.stored[0], np.random.default_rng(2)
        header, began, count = npy_header(matrix[0]), time.perf_counter(), 0
        with contextlib.closing(http.client.HTTPConnection(daemon.address)) as connection:
            while not turn.done():
                at = int(random.integers(len(matrix)))
                if kind == "overwrites":
                    connection.request("PUT", f"/v1/matrices/w0/rows?at={at}", header + matrix[at].tobytes())
                else:
                    connection.request("POST", "/v1/matrices/w0/rows", header + bytes(matrix[at].nbytes))
                reply = connection.getresponse()
                body = reply.read()
                assert reply.status == 200, body
                count += 1
                time.sleep(max(0, began + count / WRITES_PER_S - time.perf_counter()))
        return count / (time.perf_counter() - began)

    def turn_beside_writes(self, daemon: Daemon, callers: int, seconds: float, kind: str) -> tuple[Turn, float]:
        with ThreadPoolExecutor(1) as crowd:
            turn = crowd.submit(self.turn, daemon, callers, seconds)
            write_rate = self.write_until(daemon, kind, turn)
        self.check(turn.result().replies)
        return turn.result(), write_rate

    def compare_with_writes(self, daemon: Daemon, callers: int, kind: str) -> None:
        """Turns with and without writes alternate. A request that fails ends the benchmark."""
        seconds = self.options.seconds or (2 if daemon.on_cpu else 0.5)
        # The first append moves the matrix, and the next searches wait for the device to copy it.
        self.turn_beside_writes(daemon, callers, seconds / 2, kind)
        self.turn(daemon, callers, seconds / 2)
        quiet, busy = [], []
        for _ in range(WRITE_ROUNDS):
            quiet.append(self.warm_turn(daemon, callers, seconds))
            busy.append(self.turn_beside_writes(daemon, callers, seconds, kind))
        rate, median_ms, p99_ms = figures_of([turn for turn, _ in busy])
        share, write_rate = rate / figures_of(quiet)[0], np.mean([write_rate for _, write_rate in busy])
        target = f"{share:.2f} of the rate with none, {verdict(share, RATE_BESIDE_WRITES)}"
        name = f"{callers} callers, {write_rate:.0f} {kind} a second"
        print_line(name, f"{rate:.0f}", f"{median_ms:.3f}", f"{p99_ms:.3f}", target)
        record(self.options, self.row.name, f"{callers} callers beside {kind}, between replies", "matmuld", 1e3 / rate)

    def check(self, replies: dict[int, bytes]) -> None:
        for reply, expected in zip(map(io.BytesIO, replies.values()), self.peer.expected(self.queries[list(replies)])):
            values = widened(np.load(reply))[0]
            slack = np.abs(expected).max() * (1e-2 if self.row.dtype == "bf16" else 1e-4)
            if self.row.top_k:
                np.testing.assert_allclose(values, expected[np.load(reply)[0]], 0, slack)
                expected = np.sort(np.partition(expected, -self.row.top_k)[-self.row.top_k :])[::-1]
            np.testing.assert_allclose(values, expected, 0, slack)

    def measure(self, daemons: list[Daemon], callers: int) -> list[tuple[float, float, float]]:
        """Each daemon's figures. Several take turns."""
        seconds = self.options.seconds or (2 if daemons[0].on_cpu else 0.5)
        rounds = 1 if len(daemons) == 1 else 3
        for daemon in daemons:
            self.turn(daemon, callers, seconds / 10)
        turns = [[self.warm_turn(daemon, callers, seconds / rounds) for daemon in daemons] for _ in range(rounds)]
        return [figures_of(own) for own in zip(*turns)]


def print_line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_row(options: argparse.Namespace, row: Row, daemons: list[Daemon], folder: str) -> None:
    peer = (HostPeer if daemons[0].on_cpu else TorchPeer)(row)
    for daemon in daemons:
        for index, matrix in enumerate(peer.stored):
            daemon.call("PUT", f"/v1/matrices/w{index}", matrix)
    crowd = Crowd(options, peer, folder)
    sizes = [int(size) for size in (options.callers or f"1,8,32,{64 if daemons[0].on_cpu else 128}").split(",")]
    figures = {callers: crowd.measure(daemons if callers == 1 else daemons[:1], callers) for callers in sizes}
    # The peer goes last, since a library's threads spin for a while after its calls.
    rivals = {**peer.rates(crowd.queries), LONE_CALLER: figures[1][0][0] if 1 in figures else math.nan}

    print(f"\n| {row.name}: {row.shape[0]} × {row.shape[1]} {row.dtype} | a second | median, ms | p99, ms | target |")
    print("|---|--:|--:|--:|---|")
    for callers, ((rate, median_ms, p99_ms), *baseline) in figures.items():
        targets = []
        for other in baseline:
            print_line("1 caller, baseline", f"{other[0]:.0f}", f"{other[1]:.3f}", f"{other[2]:.3f}", "")
            targets.append(f"{median_ms / other[1]:.3f} of its median, {verdict(median_ms / other[1], 1.05, True)}")
        if callers == max(sizes):
            for rival, target in row.targets.items():
                targets.append(f"{rate / rivals[rival]:.2f} of {rival}, {verdict(rate / rivals[rival], target)}")
            targets += [f"p99 {verdict(p99_ms, row.p99_target_ms, True)}"] * (row.p99_target_ms > 0)
        name = f"{callers} caller{'s' * (callers > 1)}"
        print_line(name, f"{rate:.0f}", f"{median_ms:.3f}", f"{p99_ms:.3f}", "; ".join(targets))
        for measure, time_ms in ("between replies", 1e3 / rate), ("median", median_ms), ("p99", p99_ms):
            record(options, row.name, f"{name}, {measure}", "matmuld", time_ms)
    for kind in ("overwrites", "appends") if row.kind in ("dot", "cosine") and options.writes else ():
        crowd.compare_with_writes(daemons[0], max(sizes), kind)
    for rival, words in (ON_BATCHES, f"on batches of {BATCH_ROWS}"), (BY_ROWS, "a row at a time"):
        print_line(f"{peer.name}, {words}", f"{rivals[rival]:.0f}", "", "", "")
        record(options, row.name, f"{words}, between rows", peer.name, 1e3 / rivals[rival])


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--baseline", help="a matmuld that takes turns with ours for the lone caller")
    parser.add_argument("--no-writes", dest="writes", action="store_false", help="for a release with no overwrites")
    parser.add_argument("--callers", help="sizes of crowd with commas between")
    parser.add_argument("--seconds", type=float, help="of load for each figure (default 0.5 on a GPU, 2 on a CPU)")
    options = parser.parse_args()
    if not any(is_wanted(options, row.name) for row in GPU_ROWS):
        return
    print("\n## Crowds")
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        daemons = [stack.enter_context(started(options))]
        if options.baseline:
            daemons.append(stack.enter_context(started(options, "--warm-up", "false", program=options.baseline)))
        for row in CPU_ROWS if daemons[0].on_cpu else GPU_ROWS:
            if is_wanted(options, row.name):
                run_row(options, row, daemons, folder)


if __name__ == "__main__":
    main()
