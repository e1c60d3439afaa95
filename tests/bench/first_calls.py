"""The first-calls section: what a stored matrix's first callers wait, with cache_dir empty and filled."""

import argparse
import io
import os
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np
from standalone import Daemon, argument_parser, is_wanted, narrowed, record, started, verdict, widened

TARGET_MS, WIDTH = 300, 768


class Call(NamedTuple):
    name: str
    target: str
    arrays: list[Any]
    expected: Any  # the first row of the result


def usual_calls(matrix: Any, dtype: str) -> list[Call]:
    rng, wide = np.random.default_rng(1), widened(matrix)
    calls = [
        Call("`w.T @ w`", "/v1/matmul?a=w&b=w&trans_a=true", [], wide[:, 0] @ wide),
        Call("column sums", "/v1/einsum?equation=ij-%3Ej&a=w", [], wide.sum(axis=0, dtype=np.float64)),
    ]
    mask, norms = rng.random(len(matrix)) < 0.5, np.linalg.norm(wide, axis=1)
    for count in 1, 3, 20, 100:
        x, y, c = (
            narrowed(rng.standard_normal(shape), dtype) for shape in ((count, WIDTH), (count, len(matrix)), len(matrix))
        )
        x_as_columns, query = np.ascontiguousarray(x.T), widened(x)[0]
        dots, across = wide @ query, "/v1/matmul?b=w&trans_b=true"
        gelu = (
            (dots + widened(c))
            / 2
            * (1 + np.tanh(0.7978846 * (dots + widened(c)) * (1 + 0.044715 * (dots + widened(c)) ** 2)))
        )
        rows = f"{count} row{'s' * (count > 1)}"
        calls += [
            Call(f"`x @ w`, {rows}", "/v1/matmul?b=w", [y], widened(y)[0] @ wide),
            Call(f"`x @ w.T`, {rows}", across, [x], dots),
            Call(f"`w @ x.T`, {rows}", "/v1/matmul?a=w", [x_as_columns], widened(x) @ wide[0]),
            Call(f"`gelu(x @ w.T + c)`, {rows}", f"{across}&activation=gelu", [x, c], gelu),
            Call(f"`relu(x @ w.T)`, {rows}", f"{across}&activation=relu", [x], dots.clip(0)),
            Call(f"`x @ w.T` with `top_k`, {rows}", f"{across}&top_k=5", [x], -np.sort(-dots)[:5]),
        ]
        best = {
            "dot": -np.sort(-dots),
            "cosine": -np.sort(-dots / norms / np.linalg.norm(query)),
            "l2": np.sort(norms**2 - 2 * dots + query @ query),
        }
        for metric, scores in best.items():
            for name, queries in {dtype: x, "f32": widened(x).astype(np.float32)}.items():
                calls.append(
                    Call(
                        f"search by `{metric}`, {rows} of {name}",
                        f"/v1/search?b=w&metric={metric}",
                        [queries],
                        scores[:10],
                    )
                )
        calls.append(Call(f"search with a mask, {rows}", "/v1/search?b=w", [x, mask], -np.sort(-dots[mask])[:10]))
    return calls


def time_call(daemon: Daemon, call: Call) -> float:
    began = time.perf_counter()
    reply = daemon.call("POST", f"{call.target}&format=npy", *call.arrays)
    took_ms = 1e3 * (time.perf_counter() - began)
    found = np.atleast_2d(widened(np.load(io.BytesIO(reply))))[0]
    np.testing.assert_allclose(found, call.expected, 0, 1e-2 * np.abs(call.expected).max(), err_msg=call.name)
    return took_ms


def await_rest(daemon: Daemon) -> None:
    """Until the daemon seems to have built all that it will."""
    programs = None
    while programs != (programs := daemon.programs()):
        time.sleep(10 if daemon.on_cpu else 3)


def run_life(options: argparse.Namespace, daemon: Daemon, dtype: str, cache: str, idle_s: float) -> None:
    """Stores a matrix, leaves the daemon idle, and makes each call twice."""
    matrix = narrowed(
        np.random.default_rng(0).standard_normal((10_000 if daemon.on_cpu else 50_000, WIDTH), np.float32), dtype
    )
    calls = usual_calls(matrix, dtype)
    daemon.call("PUT", "/v1/matrices/w", matrix)
    stored, programs, busy_s = time.perf_counter(), daemon.programs(), 0.0
    while time.perf_counter() < stored + idle_s:
        time.sleep(0.25)
        if daemon.programs() != programs:
            programs, busy_s = daemon.programs(), time.perf_counter() - stored
    first_ms = {call.name: time_call(daemon, call) for call in calls}
    later_ms = {call.name: time_call(daemon, call) for call in calls}
    compiled, loaded = daemon.programs()
    slowest = sorted(first_ms, key=lambda name: -first_ms[name])
    late = [name for name in slowest if first_ms[name] > TARGET_MS]
    cells = [
        f"{len(matrix)} × {WIDTH} {dtype}",
        f"{cache}, {idle_s:g} s",
        f"{sum(programs)} in {busy_s:.1f} s",
        f"{compiled}; {loaded}",
        f"{np.median(list(first_ms.values())):.1f}; {np.median(list(later_ms.values())):.1f}",
        "; ".join(f"{name}: {first_ms[name]:.0f}" for name in slowest[: max(1, min(len(late), options.slowest))]),
        f"{len(late)} of {len(calls)}",
        verdict(first_ms[slowest[0]], TARGET_MS, True)
        + (f"; compiled {verdict(compiled, 0, True)}" if cache == "filled" else ""),
    ]
    print("|", " | ".join(cells), "|", flush=True)
    for name, time_ms in first_ms.items():
        record(options, f"first-{dtype}", f"{cache}: {name}", "matmuld", time_ms)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--dtypes", default="f32,f16", help="of the matrices, each of which gets a daemon of its own")
    parser.add_argument("--idle", type=float, default=20, help="seconds from storing to the first call")
    parser.add_argument("--restart-idle", type=float, default=5, help="the same after the restart")
    parser.add_argument("--slowest", type=int, default=3, help="how many late calls to name")
    options = parser.parse_args()
    dtypes = [dtype for dtype in options.dtypes.split(",") if is_wanted(options, f"first-{dtype}")]
    if not dtypes:
        return
    print("\n## First calls\n")
    print("| matrix | `cache_dir`, idle time | programs built while idle | in all: compiled; loaded ", end="")
    print(f"| median, ms: first; second | slowest first calls, ms | over {TARGET_MS} ms | target |")
    print("|---|---|--:|--:|--:|---|--:|---|")
    for dtype in dtypes:
        with tempfile.TemporaryDirectory() as os.environ["TEST_CACHE_DIR"]:
            # NVIDIA's driver keeps compiled programs too.
            os.environ["CUDA_CACHE_PATH"] = os.environ["TEST_CACHE_DIR"] + "/nvidia"
            for cache, idle_s in ("empty", options.idle), ("filled", options.restart_idle):
                with started(options) as daemon:
                    run_life(options, daemon, dtype, cache, idle_s)
                    if cache == "empty":
                        await_rest(daemon)


if __name__ == "__main__":
    main()
