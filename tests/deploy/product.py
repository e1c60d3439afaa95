"""`write FOLDER` leaves random operands there. `check FOLDER` compares c.npy with their product, and removes it."""

import sys
from pathlib import Path

import numpy as np


def write(folder):
    random = np.random.default_rng()
    np.save(folder / "a.npy", random.standard_normal((67, 129), np.float32))
    np.save(folder / "b.npy", random.standard_normal((129, 45), np.float32))


def check(folder):
    a, b, c = (np.load(folder / f"{name}.npy").astype(np.float64) for name in "abc")
    (folder / "c.npy").unlink()
    bound = (len(b) + 5) * 2.0**-23 * (np.abs(a) @ np.abs(b))
    if c.shape != bound.shape or not np.all(np.abs(c - a @ b) <= bound):
        sys.exit("c.npy is not the product of a.npy and b.npy")


if __name__ == "__main__":
    {"write": write, "check": check}[sys.argv[1]](Path(sys.argv[2]))
