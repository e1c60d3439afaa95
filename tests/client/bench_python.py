"""Times the Python client beside curl on one f32 product, in turns against one daemon.

curl's time is its own time_total, which leaves out starting it and reading its files, and it discards the result.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from arrays import assert_product, random_array
from daemon_process import running_daemon
from matmuld import Client


def time_curl(address, body, output):
    command = ["curl", "-fsS", "--noproxy", "*", "-H", "Expect:", "--data-binary", f"@{body}", "-o", output]
    return float(subprocess.check_output([*command, "-w", "%{time_total}", f"{address}/v1/matmul"]))


def time_python(address, a, b):
    """On a new connection, as curl's is."""
    began = time.perf_counter()
    with Client(address) as client:
        result = client.matmul(a, b)
    return time.perf_counter() - began, result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    a, b = (random_array((arguments.size, arguments.size)) for _ in range(2))
    with running_daemon() as address, tempfile.TemporaryDirectory() as folder:
        body, output = Path(folder, "body"), Path(folder, "c.npy")
        with body.open("wb") as file:
            np.save(file, a)
            np.save(file, b)
        time_curl(address, body, output)
        times = {"curl": [], "Python": []}
        for _ in range(arguments.rounds):
            times["curl"].append(time_curl(address, body, "/dev/null"))
            seconds, result = time_python(address, a, b)
            times["Python"].append(seconds)
        for checked in np.load(output), result:
            assert_product(checked[::97], a[::97], b)
        print(f"{arguments.size}^3 f32 on {Client(address).devices()[0]['name']}, {arguments.rounds} turns each")
    for name, seconds in times.items():
        print(f"{name:6}  median {1e3 * statistics.median(seconds):7.1f} ms, least {1e3 * min(seconds):7.1f} ms")
    excess = statistics.median(times["Python"]) / statistics.median(times["curl"]) - 1
    print(f"Python takes {excess:+.1%}; the target is under +15%")


if __name__ == "__main__":
    main()
