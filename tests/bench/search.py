"""The benchmark's search section: whole requests beside PyTorch on a GPU or faiss-cpu on a CPU.

usage: search.py cpu|gpu ROUNDS FIGURES_FILE TABLE...

The daemon is at MATMUL_URL. Prints Markdown, and writes figures as layouts.py does. If SEARCH_EMBEDDINGS names
a .npy file of sentence embeddings, the table `search` is made for those too.
"""

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TextIO
from urllib.parse import urlencode

import numpy as np
from bare_request import BareRequest
from standalone import faiss_name

sys.path.append(str(Path(__file__).resolve().parents[2] / "client" / "python"))

from matmuld import Client  # noqa: E402

Contender = Callable[[], Any]


class Case(NamedTuple):
    queries: int
    target: float
    top_k: int = 10
    metric: str = "dot"


GPU_CASES = {
    "f4": [Case(1, 2.3), Case(32, 3.5), Case(1000, 10)],
    "f2": [Case(1, 1.3), Case(32, 1.7), Case(1000, 3.5), Case(1000, 1.5, top_k=100), Case(10_000, 2)],
}
CPU_CASES = {"f4": [Case(count, 3 if count == 1 else 4, metric=m) for m in ("dot", "l2") for count in (1, 32, 1000)]}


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


def embedded_rows(rng: np.random.Generator, count: int, width: int, dtype: str) -> Any:
    """A row wider than an embedding is several side by side. With too few, each row is the sum of two."""
    known = np.load(os.environ["SEARCH_EMBEDDINGS"]).astype(np.float32)
    rows, parts = np.empty((count, width), dtype), width // known.shape[1]
    order = np.stack([np.resize(rng.permutation(len(known) + part), count) % len(known) for part in range(parts)], 1)
    for first in range(0, count, 10_000):
        block = known[order[first : first + 10_000]].reshape(-1, width)
        if parts == 1 and len(known) < count:
            block += known[rng.integers(len(known), size=len(block))]
        rows[first : first + 10_000] = block / np.linalg.norm(block, axis=1, keepdims=True)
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
        self.shape, self.dtype = ((1_000_000, 768), "f2") if self.on_gpu else ((200_000, 384), "f4")

    def report(self, row: str, ours: list[Contender], peer: str, theirs: Contender, target: float) -> None:
        """`ours` are a bare request and the same through the Python client. A library is compared with the second."""
        for contender in *ours, theirs:
            contender()
        our_ms, python_ms, their_ms = median_ms([*ours, theirs], self.rounds)
        ratio = their_ms / (our_ms if isinstance(theirs, BareRequest) else python_ms)
        for contender_name, time_ms in ("matmuld", our_ms), ("from Python", python_ms), (peer, their_ms):
            print(row, "", contender_name, time_ms, time_ms / our_ms, math.nan, sep="\t", file=self.figures)
        verdict = f"≥ {target:.2g}: {'met' if ratio >= target else 'missed'}"
        cells = row, f"{our_ms:.4g}", f"{python_ms:.4g}", peer, f"{their_ms:.4g}", f"{ratio:.2f}", verdict
        print("|", " | ".join(cells), "|", flush=True)

    def searches(
        self, queries: Any, rows: Any, top_k: int = 10, metric: str = "dot", **options: Any
    ) -> list[Contender]:
        """A bare request, and the same from Python. Only a mask may be an array."""
        query = {"b": rows.name, "top_k": top_k, "metric": metric, **options}
        arrays = [queries, query.pop("mask")] if "mask" in query else [queries]
        bare = BareRequest(f"/v1/search?{urlencode(query)}", *arrays)
        return [bare, lambda: self.client.search(queries, rows, top_k, metric, **options)]

    def beside_peer(self, rows: Any, queries: Any, cases: list[Case]) -> Any:
        stored, peer = self.client.put("rows", rows), (torch_peer if self.on_gpu else faiss_peer)(rows)
        for case in cases:
            ours = self.searches(queries[: case.queries], stored, case.top_k, case.metric)
            scores, indices = ours[1]()
            check(queries[case.queries - 1], rows, case.metric, scores[-1], indices[-1])
            row = f"{case.queries} × best {case.top_k} of {rows.shape} {stored.dtype}, `{case.metric}`"
            theirs = peer(queries[: case.queries], case)
            self.report(row, ours, "PyTorch" if self.on_gpu else faiss_name(), theirs, case.target)
        return stored

    def search(self) -> None:
        makers = {"normal values": random_rows, "sentence embeddings": embedded_rows}
        for kind, make in list(makers.items())[: 1 + ("SEARCH_EMBEDDINGS" in os.environ)]:
            heading(kind)
            vectors = make(self.rng, self.shape[0] + 10_000, self.shape[1], "f4")
            for dtype, cases in (GPU_CASES if self.on_gpu else CPU_CASES).items():
                self.beside_peer(vectors[10_000:].astype(dtype), vectors[:10_000].astype(dtype), cases).delete()

    def filters(self) -> None:
        heading("filters and order")
        rows = random_rows(self.rng, *self.shape, self.dtype)
        stored, labels = self.client.put("rows", rows), self.client.put("labels", self.rng.integers(0, 100, len(rows)))
        for count in 1, 32, 1000:
            queries = random_rows(self.rng, count, self.shape[1], self.dtype)
            ours, plain = self.searches(queries, stored, labels="labels", label=7), self.searches(queries, stored)
            self.report(f"{count} × best 10, a label on 1%", ours, "no label", plain[0], 1)
            if count > 1:
                each = self.client.put("each", np.arange(count) % 100)
                ours = self.searches(queries, stored, labels="labels", label=each.name)
                self.report(f"{count} × best 10, a label each", ours, "no label", plain[0], 1)

        # These queries are alike, so that one order of the rows is sorted for them all.
        queries = 1 + random_rows(self.rng, 1000 if self.on_gpu else 100, self.shape[1], self.dtype) / 100
        row, mask, plain = f"{len(queries)} × best 10", self.rng.random(len(rows)) < 0.5, self.searches(queries, stored)
        self.report(f"{row}, half masked", self.searches(queries, stored, mask=mask), "no mask", plain[0], 1 / 1.1)
        ascending = self.client.put("ascending", rows[np.argsort(rows.sum(axis=1, dtype=np.float32))])
        self.report(f"{row}, worst rows first", self.searches(queries, ascending), "unsorted", plain[0], 1 / 3)
        for matrix in stored, labels, ascending:
            matrix.delete()

    def hard_data(self) -> None:
        heading("data that is hard to screen")
        noise, (count, width) = random_rows(self.rng, *self.shape, "f4"), self.shape
        centres = 30 * random_rows(self.rng, 100, width, "f4")
        kinds: dict[str, Callable[[], Any]] = {
            "a mean of 30": lambda: noise + 30,
            "one column at 1000": lambda: noise + np.float32(1000) * (np.arange(width) == 0),
            "100 clusters": lambda: noise + centres[np.arange(count) % 100],
            "identical rows": lambda: np.tile(noise[0], (count, 1)),
        }
        for kind, make in kinds.items():
            rows = make().astype(self.dtype)
            stored = self.client.put("rows", rows)
            for metric, queries in ("dot", 1), ("l2", 1), ("dot", 32), ("l2", 32):
                ours = self.searches(rows[:queries], stored, metric=metric)
                ieee = self.searches(rows[:queries], stored, metric=metric, precision="ieee")[0]
                self.report(f"{kind}, {queries} × `{metric}`", ours, "`precision=ieee`", ieee, 1 / 1.3)
            stored.delete()

    def narrow(self) -> None:
        if self.on_gpu:
            return
        heading("narrow rows")
        places = np.float32(self.rng.uniform((47, 5, 0), (55, 15, 1), (201_000, 3)))
        self.beside_peer(places[1000:], places[:1000], [Case(1000, 0.5, metric="l2")])
        centres, points = random_rows(self.rng, 16, 8, "f4"), random_rows(self.rng, 500_000, 8, "f4")
        self.beside_peer(centres, points, [Case(500_000, 0.5, top_k, "l2") for top_k in (1, 10)]).delete()
        values = random_rows(self.rng, 3_000_000, 3, "f4")
        stored = self.client.put("values", values)

        def with_daemon() -> Any:
            return self.client.add(stored, 0, top_k=1)[1]

        np.testing.assert_array_equal(with_daemon()[:, 0], values.argmax(axis=1))
        ours = [BareRequest("/v1/add?a=values&top_k=1", np.float32(0)), with_daemon]
        self.report("`top_k=1` of 3000000 × 3", ours, "NumPy's `argmax`", lambda: values.argmax(axis=1), 0.5)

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
            getattr(section, table.replace("-", "_"))()


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
