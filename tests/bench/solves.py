"""The benchmark's solves section: factorizations and solves, beside PyTorch on a GPU and NumPy or SciPy on a CPU."""

import importlib
import json
import statistics
import time

import numpy as np
from standalone import STORAGE, argument_parser, is_wanted, record, started, verdict

ROUNDS = 5
SETTLE_S = 0.15  # OpenBLAS's threads spin for a while after a call
TALL = 48000, 110
# The speeds over the peer's that are aimed for, in f32 and f64.
GPU_TARGETS = {"cholesky": (1.5, 1), "lu": (1.3, 0.8), "triangular": (3, 1.1), "second-solve": (1, 1), "tall-lu": None}
CPU_TARGETS = {"solve": (0.7, 0.7), "cholesky": None, "triangular": None, "second-solve": None, "tall-lu": None}
REQUESTS = {
    "cholesky": "factor?a=dominant&assume=positive",
    "lu": "factor?a=random",
    "triangular": "solve?a=dominant&b=random&assume=lower",
    "second-solve": "solve?a=random&b=vector",
    "tall-lu": "factor?a=tall",
    "solve": "solve?b=vector",  # a is sent, so that it is factored each time
}


def gpu_peer(row, arrays):
    torch = importlib.import_module("torch")
    linalg = torch.linalg
    name = {"cholesky": "dominant", "tall-lu": "tall"}.get(row, "random")
    a = torch.from_numpy(arrays[name]).cuda()
    if row == "triangular":
        lower = torch.from_numpy(arrays["dominant"]).cuda()
        work = lambda: linalg.solve_triangular(lower, a, upper=False)  # noqa: E731
    elif row == "second-solve":
        factors, vector = linalg.lu_factor(a), torch.from_numpy(arrays["vector"]).cuda()[:, None]
        work = lambda: linalg.lu_solve(*factors, vector)  # noqa: E731
    else:
        work = lambda: (linalg.cholesky_ex if row == "cholesky" else linalg.lu_factor_ex)(a)  # noqa: E731
    return lambda: (work(), torch.cuda.synchronize())


def cpu_peer(row, arrays):
    linalg = importlib.import_module("scipy.linalg")
    random, dominant, vector = arrays["random"], arrays["dominant"], arrays["vector"]
    factors = linalg.lu_factor(random) if row == "second-solve" else None
    return {
        "solve": lambda: np.linalg.solve(random, vector),
        "cholesky": lambda: linalg.cholesky(dominant, lower=True, check_finite=False),
        "triangular": lambda: linalg.solve_triangular(dominant, random, lower=True, check_finite=False),
        "second-solve": lambda: linalg.lu_solve(factors, vector, check_finite=False),
        "tall-lu": lambda: linalg.lu_factor(arrays["tall"], check_finite=False),
    }[row]


def time_ms(work, settle_s):
    began = time.perf_counter()
    work()
    ended = time.perf_counter()
    time.sleep(settle_s)
    return (ended - began) * 1e3


def compare(options, daemon, row, mode, arrays):
    target = (CPU_TARGETS if daemon.on_cpu else GPU_TARGETS)[row]
    body = [arrays["random"]] if row == "solve" else []
    peer = (cpu_peer if daemon.on_cpu else gpu_peer)(row, arrays)
    device = daemon.get("/v1/devices")["devices"][0]["id"]
    kernel_times_ms = []

    def ours(more=""):
        reply = daemon.call("POST", f"/v1/{REQUESTS[row]}&format=none&device={device}{more}", *body)
        kernel_times_ms.append(json.loads(reply)["timings"]["kernel_ms"])

    ours("" if options.no_verify else "&verify=true")
    peer()
    turns = [(time_ms(ours, 0), time_ms(peer, SETTLE_S * daemon.on_cpu)) for _ in range(ROUNDS)]
    ours_ms, peer_ms = map(statistics.median, zip(*turns, strict=True))
    record(options, row, mode, "matmuld", ours_ms)
    record(options, row, mode, "SciPy" if daemon.on_cpu and row != "solve" else "NumPy" if body else "PyTorch", peer_ms)
    aim = verdict(peer_ms / ours_ms, target[mode == "f64"]) if target else "–"
    cells = (
        f"{ms:.3g}" if ms < 999 else f"{ms:.0f}" for ms in (ours_ms, statistics.median(kernel_times_ms[1:]), peer_ms)
    )
    print("|", " | ".join([row, mode, *cells, f"{peer_ms / ours_ms:.2f}", aim]), "|", flush=True)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--size", type=int, help="default: 16384 on a GPU, 2500 on a CPU")
    parser.add_argument("--no-verify", action="store_true", help="leaves out the check, which takes seconds on a GPU")
    options = parser.parse_args()
    with started(options, "--max-body", "4G", "--max-result", "4G", "--warm-up", "false") as daemon:
        rows = [row for row in (CPU_TARGETS if daemon.on_cpu else GPU_TARGETS) if is_wanted(options, row)]
        if not rows:
            return
        size = options.size or (2500 if daemon.on_cpu else 16384)
        print(f"\n## Solving, n = {size}\n\n| work | type | ms | in kernels | peer, ms | speed over it | target |")
        print("|---|---|--:|--:|--:|--:|---|")
        rng = np.random.default_rng(1)
        values, tall = rng.standard_normal((size, size), "f4"), rng.standard_normal(TALL, "f4")
        for mode in "f32", "f64":
            random = values.astype(STORAGE[mode])
            # Only its lower triangle is read. A random symmetric matrix's eigenvalues reach twice the root of n.
            dominant = random.copy()
            np.fill_diagonal(dominant, 4 * size**0.5)
            arrays = {"random": random, "dominant": dominant, "vector": random[0], "tall": tall.astype(random.dtype)}
            for name, array in arrays.items():
                daemon.call("PUT", f"/v1/matrices/{name}", array)
            for row in rows:
                compare(options, daemon, row, mode, arrays)


if __name__ == "__main__":
    main()
