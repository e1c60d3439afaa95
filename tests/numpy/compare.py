"""Compares the daemon with NumPy on seeded random requests. Starts a daemon unless --url names one."""

import argparse
import collections
import contextlib
import functools
import json
import os
import random
import sys
import time
import urllib.parse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

import numpy as np  # noqa: E402
import oracle  # noqa: E402
from cases import random_case  # noqa: E402
from daemon_process import running_daemon  # noqa: E402
from exchange import Client, Exchange, Refusal  # noqa: E402

process_client = functools.cache(Client)


def may_be_declined(case):
    """Matrix units serve only some types and precisions, and not every family launches from the device."""
    kernel = case.options.get("kernel")
    return kernel == "tensor" or (kernel is not None and "launch" in case.options)


def run_case(address, device, arguments, number):
    """How the case ended, and what went wrong if it failed."""
    rng = random.Random(f"{arguments.seed}/{number}")
    with np.errstate(all="ignore"):
        case = random_case(rng, device, arguments.max_extent)
        exchange = Exchange(process_client(address), rng, case)
        try:
            oracle.check(case, *exchange.run())
        except (oracle.Mismatch, Refusal) as problem:
            if isinstance(problem, Refusal) and problem.status == 422 and may_be_declined(case):
                return "declined", None
            return "failed", f"case {number}: {problem}\n  {case}\n  on {exchange.kernel}, as {exchange.notes}"
        except Exception as problem:
            raise RuntimeError(f"case {number}: {case}, as {exchange.notes}") from problem
    return f"passed on {exchange.kernel}", None


def find_device(address, wanted):
    client = Client(address)
    while True:
        devices = json.loads(client.call("GET", "/v1/devices")[1])["devices"]
        device = next((each for each in devices if wanted in (None, str(each["id"]), each["type"])), None)
        if not device or device["state"] == "failed":
            sys.exit(f"the daemon has no working device that matches {wanted}")
        if device["state"] == "ready":
            return device
        time.sleep(0.1)


def compare(address, arguments):
    device = find_device(address, arguments.device)
    print(f"NumPy {np.__version__} against {device['name']}, seed {arguments.seed}", flush=True)
    numbers = range(arguments.first, arguments.first + arguments.cases)
    deadline = time.monotonic() + arguments.seconds
    endings = collections.Counter()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for ending, problem in pool.map(functools.partial(run_case, address, device, arguments), numbers, chunksize=10):
            endings[ending] += 1
            if problem:
                print(problem, flush=True)
            if endings["failed"] >= arguments.max_failures or time.monotonic() > deadline:
                pool.shutdown(cancel_futures=True)
                break
    print(f"{sum(endings.values())} cases:", ", ".join(f"{count} {name}" for name, count in sorted(endings.items())))
    if endings["failed"]:
        sys.exit(f"Repeat one with --seed {arguments.seed} --max-extent {arguments.max_extent} --cases 1 --first N")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", help="a running daemon, such as http://127.0.0.1:8080")
    parser.add_argument("--device", help="an id, gpu or cpu; the daemon's first by default")
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--max-extent", type=int, default=200, help="of the few large cases")
    parser.add_argument("--jobs", type=int, default=2, help="callers at once")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    parser.add_argument("--max-failures", type=int, default=20)
    arguments = parser.parse_args()
    if arguments.url:
        daemon = contextlib.nullcontext(urllib.parse.urlsplit(arguments.url).netloc)
    else:
        daemon = running_daemon(*(["--devices", arguments.device] if arguments.device else []))
    with daemon as address:
        compare(address, arguments)


if __name__ == "__main__":
    main()
