"""The benchmark's search section: whole requests beside PyTorch on a GPU or faiss-cpu on a CPU.

usage: search.py cpu|gpu ROUNDS FIGURES_FILE TABLE...

The daemon is at MATMUL_URL. Prints Markdown, and writes figures as layouts.py does.
"""

import io
import math
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from bare_request import BareRequest

sys.path.append(str(Path(__file__).resolve().parents[2] / "client" / "python"))

from matmuld import Client  # noqa: E402

Contender = Callable[[], Any]


class Case(NamedTuple):
    queries: int
    target: float
    top_k: int = 10
    metric: str = "dot"


GPU_CASES = [Case(1, 0.8), Case(32, 1), Case(1000, 2), Case(1000, 1.5, top_k=100), Case(10_000, 2)]
CPU_CASES = [Case(queries, 1.5, metric=metric) for metric in ("dot", "l2") for queries in (1, 100, 2000)]


def median_ms(contenders: list[Contender], rounds: int) -> list[float]:
    """They take turns. Each turn waits for the last one's threads to sleep, and warms up for its timed runs."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, own in zip(contenders, times):
            time.sleep(0.15)
            turn: list[float] = []
            while sum(turn) < 0.1:
                began = time.perf_counter()
                contender()
                turn.append(time.perf_counter() - began)
            own += turn[1:] or turn
    return [1e3 * statistics.median(own) for own in times]


def torch_peer(rows: Any) -> Callable[[Any, Case], Contender]:
    import torch

    resident = torch.from_numpy(rows).cuda()

    def prepare(queries: Any, case: Case) -> Contender:
        on_device = torch.from_numpy(queries).cuda()
        return lambda: ((on_device @ resident.T).topk(case.top_k), torch.cuda.synchronize())

    return prepare


def faiss_peer(rows: Any) -> Callable[[Any, Case], Contender]:
    import faiss

    indexes = {"dot": faiss.IndexFlatIP(rows.shape[1]), "l2": faiss.IndexFlatL2(rows.shape[1])}
    for index in indexes.values():
        index.add(rows)
    return lambda queries, case: lambda: indexes[case.metric].search(queries, case.top_k)


def random_rows(rng: np.random.Generator, count: int, width: int, dtype: str) -> Any:
    rows = np.empty((count, width), dtype)
    for first in range(0, count, 10_000):
        rows[first : first + 10_000] = rng.standard_normal((min(10_000, count - first), width), np.float32)
    return rows


def check(query: Any, rows: Any, metric: str, scores: Any, indices: Any) -> None:
    """One query's reply against the best of all rows, found in f32 and scored in f64."""
    query = query.astype(np.float32)

    def rank(part: Any) -> Any:
        return ((part - query) ** 2).sum(axis=1) if metric == "l2" else -np.einsum("ij,j->i", np.float32(part), query)

    with ThreadPoolExecutor() as pool:
        rough = np.concatenate(list(pool.map(rank, np.array_split(rows, 200))))
    for chosen in np.argsort(rough)[: len(indices)], indices:
        wide = np.float64(rows[chosen])
        np.testing.assert_allclose(scores, ((wide - query) ** 2).sum(axis=1) if metric == "l2" else wide @ query, 1e-4)


class Section:
    def __init__(self, device: str, rounds: int, figures: TextIO) -> None:
        self.on_gpu, self.rounds, self.figures = device == "gpu", rounds, figures
        self.client, self.rng = Client(), np.random.default_rng(0)

    def report(self, row: str, ours: list[Contender], peer: str, theirs: Contender, target: float) -> None:
        """`ours` are a bare request and the same through the Python client."""
        for contender in *ours, theirs:
            contender()
        our_ms, python_ms, their_ms = median_ms([*ours, theirs], self.rounds)
        ratio = their_ms / our_ms
        for contender_name, time_ms in ("matmuld", our_ms), ("from Python", python_ms), (peer, their_ms):
            print(row, "", contender_name, time_ms, time_ms / our_ms, math.nan, sep="\t", file=self.figures)
        verdict = f"≥ {target:.2g}: {'met' if ratio >= target else 'missed'}"
        cells = row, f"{our_ms:.4g}", f"{python_ms:.4g}", peer, f"{their_ms:.4g}", f"{ratio:.2f}", verdict
        print("|", " | ".join(cells), "|", flush=True)

    def search(self) -> None:
        shape, dtype = ((1_000_000, 768), "f2") if self.on_gpu else ((200_000, 384), "f4")
        rows = random_rows(self.rng, *shape, dtype)
        stored, peer = self.client.put("rows", rows), (torch_peer if self.on_gpu else faiss_peer)(rows)
        heading(f"{shape[0]} × {shape[1]} {stored.dtype}")

        def search(
            queries: Any, matrix: Any = stored, top_k: int = 10, metric: str = "dot", mask: Any = None
        ) -> list[Contender]:
            target = f"/v1/search?b={matrix.name}&top_k={top_k}&metric={metric}"
            bare = BareRequest(target, queries) if mask is None else BareRequest(target, queries, mask)
            return [bare, lambda: self.client.search(queries, matrix, top_k, metric, mask)]

        for case in GPU_CASES if self.on_gpu else CPU_CASES:
            queries = random_rows(self.rng, case.queries, shape[1], dtype)
            ours = search(queries, top_k=case.top_k, metric=case.metric)
            reply = io.BytesIO(ours[0]())
            check(queries[-1], rows, case.metric, np.load(reply)[-1], np.load(reply)[-1])
            row = f"{case.queries} × best {case.top_k}, `{case.metric}`"
            self.report(row, ours, "PyTorch" if self.on_gpu else "FAISS", peer(queries, case), case.target)

        # These queries are alike, so that one order of the rows is sorted for them all.
        queries = 1 + random_rows(self.rng, 1000 if self.on_gpu else 100, shape[1], dtype) / 100
        row, mask = f"{len(queries)} × best 10", self.rng.random(len(rows)) < 0.5
        self.report(f"{row}, half masked", search(queries, mask=mask), "no mask", search(queries)[0], 1 / 1.1)
        ascending = self.client.put("ascending", rows[np.argsort(rows.sum(axis=1, dtype=np.float32))])
        self.report(f"{row}, worst rows first", search(queries, ascending), "unsorted", search(queries)[0], 1 / 3)
        stored.delete()
        ascending.delete()

    def top_k(self) -> None:
        values = self.rng.standard_normal(1_000_000, np.float32)
        stored = self.client.put("values", values)
        heading("a million f32 values")
        for top_k in 256, 257, 100_000:

            def with_numpy(top_k: int = top_k) -> Any:
                best = np.argpartition(values, -top_k)[-top_k:]
                return best[np.argsort(-values[best])]

            def with_daemon(top_k: int = top_k) -> Any:
                return self.client.add(stored, 0, top_k=top_k)[0]

            np.testing.assert_array_equal(with_daemon(), values[with_numpy()])
            bare = BareRequest(f"/v1/add?a=values&top_k={top_k}", np.float32(0))
            self.report(f"`top_k={top_k}`", [bare, with_daemon], "NumPy", with_numpy, 0.5)


def heading(subject: str) -> None:
    print(f"\n| {subject} | ms | from Python | beside | ms | speed over it | target |")
    print("|---|--:|--:|---|--:|--:|---|")


def main(device: str, rounds: str, figures_path: str, *tables: str) -> None:
    with open(figures_path, "w", encoding="utf-8") as figures:
        section = Section(device, int(rounds), figures)
        for table in tables:
            {"search": section.search, "top-k": section.top_k}[table]()


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
