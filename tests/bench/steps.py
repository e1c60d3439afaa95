"""The benchmark's steps section: what a caller waits for several products on stored operands.

usage: steps.py cpu|gpu ROUNDS FIGURES_FILE ROW...

The daemon is at MATMUL_URL. Prints Markdown, and writes figures as layouts.py does.
"""

import importlib
import json
import math
import sys
import time
from pathlib import Path

import numpy as np
from bare_request import BareRequest
from layouts import SETTLE_S, Section, heading, line, values

sys.path.append(str(Path(__file__).resolve().parents[2] / "client" / "python"))

from matmuld import Client  # noqa: E402

CALLS_A_TURN = 5
KEPT = {"store": "result", "ttl_s": 60}  # on the device, as the peer's result is
EINSUMS = {
    "chain": ("ij,jk,kl->il", 1024),
    "four-index": ("pi,qj,rk,sl,pqrs->ijkl", 48),
}


class Caller:
    def __init__(self):
        self.client = Client()
        # Named, so that no other device stands in for it.
        self.device = self.client.devices()[0]["id"]

    def bare(self, route, **fields):
        return BareRequest(f"/v1/{route}", document=json.dumps({**fields, "device": self.device, "format": "none"}))


def least_ms(work, settle_s=0.0):
    def turn():
        times_ms = []
        for _ in range(CALLS_A_TURN):
            began = time.perf_counter()
            work()
            times_ms.append((time.perf_counter() - began) * 1e3)
        time.sleep(settle_s)
        return min(times_ms)

    return turn


def checked_error(name, found, right, most):
    error = np.linalg.norm(found - right) / np.linalg.norm(right)
    if not error < most:
        sys.exit(f"FAILED: {name} has an error of {error:.1e}")
    return error


def compare(section, name, mode, requests, from_python, peer, error, most_ms):
    """`requests` are the bare ones that do the work, and `most_ms` gives the target from the peer's time."""

    def send():
        return [request() for request in requests]

    def in_kernels_ms():
        return sum(json.loads(bytes(reply))["timings"]["kernel_ms"] for reply in send())

    peer_ms, time_ms, python_ms, kernel_ms = section.take_turns(
        peer, least_ms(send), least_ms(from_python), in_kernels_ms
    )
    section.record(name, mode, "matmuld", time_ms, error=error)
    section.record(name, mode, section.peer_name, peer_ms, peer_ms / time_ms)
    target = f"≤ {most_ms(peer_ms):.3g} ms: {'met' if time_ms <= most_ms(peer_ms) else 'missed'}"
    line(name, *(f"{ms:.3g}" for ms in (time_ms, python_ms, kernel_ms, peer_ms)), f"{peer_ms / time_ms:.2f}", target)


def time_einsum(section, caller, equation, size):
    arrays = [values(*[size] * len(term)) for term in equation.split("->")[0].split(",")]
    stored = [caller.client.put(f"operand{i}", array) for i, array in enumerate(arrays)]

    def from_python():
        return caller.client.einsum(equation, *stored, device=caller.device, **KEPT)

    right = np.einsum(equation, *(array.astype(float) for array in arrays), optimize=True)
    error = checked_error(equation, from_python().get(), right, 1e-5)
    request = caller.bare("einsum", equation=equation, operands=[matrix.name for matrix in stored])
    peer = least_ms(lambda: np.einsum(equation, *arrays, optimize=True), SETTLE_S)
    compare(section, f"`{equation}` at {size}, f32", "f32", [request], from_python, peer, error, lambda ms: ms)


def time_layers(section, caller):
    torch = importlib.import_module("torch")
    client = caller.client
    shapes = {"x": (2048, 4096), "w1": (4096, 11008), "w2": (11008, 4096)}
    arrays = {name: values(*shape) / (1 if name == "x" else math.sqrt(shape[0] / 3)) for name, shape in shapes.items()}
    stored = {name: client.put(name, array, dtype="bf16") for name, array in arrays.items()}
    x, w1, w2 = (torch.from_numpy(array).cuda().bfloat16() for array in arrays.values())
    first, second, hidden = {"a": "x", "b": "w1", "activation": "gelu"}, {"a": "h", "b": "w2"}, {**KEPT, "store": "h"}
    steps = [{"op": "matmul", **first, "as": "h"}, {"op": "matmul", **second}]

    def one_job():
        return client.steps([steps[0], {**steps[1], **KEPT}], device=caller.device)

    def two_requests():
        h = client.matmul(stored["x"], stored["w1"], activation="gelu", device=caller.device, **hidden)
        return client.matmul(h, stored["w2"], device=caller.device, **KEPT)

    def on_device_ms():
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(500_000)  # holds the queue, so that the host's share of launching is left out
        begin.record()
        torch.nn.functional.gelu(x @ w1) @ w2
        end.record()
        end.synchronize()
        return begin.elapsed_time(end)

    def peer():
        return min(on_device_ms() for _ in range(CALLS_A_TURN))

    right = (torch.nn.functional.gelu(x.float() @ w1.float()) @ w2.float()).cpu().numpy()
    separately = [caller.bare("matmul", **first, **hidden), caller.bare("matmul", **second)]
    for way, requests, from_python, most_ms in (
        ("one job", [caller.bare("steps", steps=steps)], one_job, lambda ms: 1.15 * ms + 0.15),
        ("two requests", separately, two_requests, lambda ms: 1.5 * ms + 0.3),
    ):
        bits = from_python().get().view(np.uint16).astype(np.uint32) << 16
        error = checked_error(way, bits.view(np.float32), right, 1e-2)
        compare(section, f"`gelu(x @ w1) @ w2`, bf16, {way}", "bf16", requests, from_python, peer, error, most_ms)


def main(device, rounds, figures_path, *rows):
    caller = Caller()
    with open(figures_path, "w", encoding="utf-8") as figures:
        section = Section(device, int(rounds), figures)
        heading("work", "ms", "from Python", "in kernels", "NumPy, or on a GPU PyTorch", "speed over it", "target")
        for row in rows:
            section.peer_name = "PyTorch" if row == "layers" else "NumPy"
            if row == "layers":
                time_layers(section, caller)
            else:
                time_einsum(section, caller, *EINSUMS[row])


if __name__ == "__main__":
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
