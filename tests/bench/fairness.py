"""The benchmark's fairness section: what a caller's job takes beside another's queue, and what many names cost."""

import argparse
import contextlib
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from standalone import Daemon, argument_parser, is_wanted, npy_header, record, started, verdict

QUEUED_JOBS, NAME_COUNT, CONNECTIONS, BODY_COUNT = 100, 1000, 64, 2048
WEIGHTS = {"one": 1, "two": 2, "four": 4}
ROWS = ["fair-brief", "fair-slice", "fair-long", "fair-weights", "fair-batches", "fair-names"]

# A row's m, n and k, and more options. The first three are one for each of a device's tiers.
CPU_JOBS = {
    "fair-brief": (512, 512, 512, ""),
    "fair-slice": (1024, 1024, 4096, ""),
    "fair-long": (1024, 1024, 32768, ""),
    "fair-weights": (1024, 1024, 1024, ""),
    "fair-batches": (32, 4096, 4096, ""),
}
GPU_JOBS = {
    "fair-brief": (2048, 2048, 8192, ""),
    "fair-slice": (2048, 2048, 32768, "&kernel=naive"),
    "fair-long": (4096, 2048, 131072, "&kernel=naive"),
    "fair-weights": (1024, 1024, 65536, "&kernel=naive"),
    "fair-batches": (64, 16384, 16384, "&kernel=naive"),
}


@contextlib.contextmanager
def started_with(options: argparse.Namespace, lines: list[str]) -> Iterator[Daemon]:
    with tempfile.NamedTemporaryFile("w") as file:
        print("op", *lines, sep="\n", file=file, flush=True)
        with started(options, "--token-file", file.name, "--warm-up", "false", token="op") as daemon:
            yield daemon


def print_line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Teams:
    """Callers that all send the same job, on the operator's matrices. Each one's token is its name."""

    def __init__(self, operator: Daemon, row: str) -> None:
        m, n, k, options = (CPU_JOBS if operator.on_cpu else GPU_JOBS)[row]
        self.operator, self.label = operator, f"{row}: {m} × {n} × {k}"
        self.target = f"/v1/matmul?b=b&format=none{options}"
        self.callers = {name: Daemon(operator.address, name) for name in [*WEIGHTS, "other"]}
        a, b = (np.random.default_rng(shape).random(shape, np.float32) for shape in [(m, k), (k, n)])
        operator.call("PUT", "/v1/matrices/a", a)
        operator.call("PUT", "/v1/matrices/b", b)
        self.body = npy_header(a) + a.tobytes() if row == "fair-batches" else b""  # only rows that are sent are stacked
        self.time_ms("other")

    def time_ms(self, name: str) -> float:
        began = time.perf_counter()
        self.callers[name].call("POST", self.target + "&a=a")
        return 1e3 * (time.perf_counter() - began)

    def top_up(self, name: str, count: int) -> None:
        caller = self.callers[name]
        for _ in range(count - caller.get("/v1/status")["caller"]["queued"]):
            caller.call("POST", self.target + "&a=a&async=true")

    def request_counts(self) -> dict[str, int]:
        callers = self.operator.get("/v1/status")["callers"]
        return {caller["name"]: caller["requests"] for caller in callers if caller["name"] in WEIGHTS}

    def clear(self) -> None:
        while jobs := self.operator.get("/v1/jobs")["jobs"]:
            for job in reversed(jobs):
                self.operator.call("DELETE", f"/v1/jobs/{job['id']}")
        self.time_ms("other")


def run_turns(options: argparse.Namespace, teams: Teams, row: str) -> None:
    alone_ms, beside_ms = [], []
    for _ in range(5):
        alone_ms.append(teams.time_ms("other"))
        for _ in range(2):  # some have run meanwhile
            teams.top_up("one", QUEUED_JOBS)
        beside_ms.append(teams.time_ms("other"))
        teams.clear()
    alone, beside = statistics.median(alone_ms), statistics.median(beside_ms)
    figures = f"{alone:.1f} ms alone, {beside:.1f} ms beside {QUEUED_JOBS} queued"
    print_line(teams.label, figures, f"{beside / alone:.2f}", verdict(beside / alone, 2.5, True))
    record(options, row, "alone", "matmuld", alone)
    record(options, row, "beside a queue", "matmuld", beside)


def crowd_command(options: argparse.Namespace, daemon: Daemon, *words: object) -> list[str]:
    return [str(word) for word in (options.build / "tests/bench/crowd", daemon.port, *words)]


def run_weights(options: argparse.Namespace, teams: Teams) -> None:
    """The jobs are equal, so counting them measures the device's time without trusting the scheduler's account."""
    target = teams.target + ("" if teams.body else "&a=a")
    with tempfile.TemporaryDirectory() as top:
        body = Path(top, "body")
        body.write_bytes(teams.body)
        for name in WEIGHTS:
            Path(top, name).mkdir()
        words = teams.operator, target, body, 1, QUEUED_JOBS, 1, 10
        commands = [crowd_command(options, *words, Path(top, name), name) for name in WEIGHTS]
        crowds = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
        time.sleep(3)  # until all have their queues, and the kernels are built
        before = teams.request_counts()
        time.sleep(6)
        counts = {name: count - before[name] for name, count in teams.request_counts().items()}
        if sum(crowd.wait() != 0 for crowd in crowds):
            sys.exit(f"FAILED: {teams.label}")
    fair = sum(counts.values()) / sum(WEIGHTS.values())
    error = max(abs(counts[name] / (fair * weight) - 1) for name, weight in WEIGHTS.items())
    figures = ", ".join(f"{counts[name]} jobs at weight {weight}" for name, weight in WEIGHTS.items())
    batched = re.search(rb"^matmuld_jobs_shared_total (\d+)", teams.operator.call("GET", "/metrics"), re.MULTILINE)
    figures += f"; {int(batched[1]) if batched else 0} ran in batches"
    print_line(teams.label, figures, f"{error:.2f} off", verdict(error, 0.2, True))


def small_rate(options: argparse.Namespace, daemon: Daemon, bodies: Path, tokens: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        target = "/v1/matmul?m=16&n=16&k=16&dtype=f32"
        command = crowd_command(options, daemon, target, bodies, BODY_COUNT, CONNECTIONS, 1, 0.5, folder, *tokens)
        took_s = float(subprocess.check_output(command))
        operands = np.fromfile(bodies, np.float32).reshape(BODY_COUNT, 2, 16, 16)
        for path in Path(folder).glob("reply-*"):
            a, b = operands[int(path.name.split("-")[1])]
            np.testing.assert_allclose(np.fromfile(path, np.float32).reshape(16, 16), a @ b, 1e-5)
        return Path(folder, "times-0").stat().st_size / 4 / took_s


def run_names(options: argparse.Namespace) -> None:
    tokens = [secrets.token_hex(24) for _ in range(NAME_COUNT)]
    lines = [f"{token} name=team-{index}" for index, token in enumerate(tokens)]
    daemons = started_with(options, lines[:1]), started_with(options, lines)
    with tempfile.NamedTemporaryFile() as bodies, daemons[0] as one, daemons[1] as many:
        np.random.default_rng(1).random((BODY_COUNT, 2, 16, 16), np.float32).tofile(bodies.name)
        sides = (one, tokens[:1]), (many, tokens)
        turns = [[small_rate(options, side, Path(bodies.name), used) for side, used in sides] for _ in range(17)][2:]
    one_rate, many_rate = (statistics.median(rates) for rates in zip(*turns))
    cost = statistics.median(1 - with_many / with_one for with_one, with_many in turns)
    figures = f"{one_rate:.0f} a second with one name, {many_rate:.0f} with {NAME_COUNT} in turn"
    print_line(f"fair-names: 16³, {CONNECTIONS} connections", figures, f"{cost:.3f} less", verdict(cost, 0.05, True))
    record(options, "fair-names", "one name, between replies", "matmuld", 1e3 / one_rate)
    record(options, "fair-names", "many names, between replies", "matmuld", 1e3 / many_rate)


def main() -> None:
    options = argument_parser(__doc__).parse_args()
    rows = [row for row in ROWS if is_wanted(options, row)]
    if rows:
        print("\n## Fairness\n\n| f32 | measured | ratio | target |\n|---|---|--:|---|")
    lines = [f"{name} name={name} weight={weight} shared" for name, weight in {**WEIGHTS, "other": 1}.items()]
    for row in rows:
        if row == "fair-names":
            run_names(options)
            continue
        with started_with(options, lines) as operator:
            teams = Teams(operator, row)
            if row in ROWS[:3]:
                run_turns(options, teams, row)
            else:
                run_weights(options, teams)


if __name__ == "__main__":
    main()
