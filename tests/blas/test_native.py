"""C programs under `matmul run`: several BLAS libraries, none at all, and the floating-point environment."""

import glob
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import Report

SOURCES = Path(__file__).with_name("native")
REFERENCE = glob.glob("/usr/lib/*/blas/libblas.so.3")


def build(output, *words):
    subprocess.run(["cc", "-O1", "-fPIC", "-o", output, *words], check=True, cwd=SOURCES)
    return output


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """Each BLAS answers with its number. An extension's `which_blas` returns the answer that it gets."""
    folder = tmp_path_factory.mktemp("libraries")

    def library(name, *words):
        build(folder / f"lib{name}.so", "-shared", f"-L{folder}", f"-Wl,--no-as-needed,-rpath,{folder}", *words)

    for number, integer in ((1, "int32_t"), (2, "int64_t")):
        library(f"blas{number}", "numbered_blas.c", f"-DNUMBER={number}", f"-DINTEGER={integer}")
        library(f"uses{number}", "extension.c", f"-DINTEGER={integer}", f"-lblas{number}")
    library("underlinked", "extension.c", "-DINTEGER=int64_t")
    library("supplies2", "-xc", "/dev/null", "-lunderlinked", "-lblas2")
    library("prefers1", "-xc", "/dev/null", "-luses2", "-lblas1")
    library("constructor", "constructor.c", "-DINTEGER=int64_t", "-lblas2")
    return folder


LOADER = """
import _ctypes, ctypes, sys
for turn in sys.argv[2:]:
    action, name = turn.split(":")
    scope = ctypes.RTLD_GLOBAL if action == "global" else ctypes.RTLD_LOCAL
    library = ctypes.CDLL(f"{sys.argv[1]}/lib{name}.so", scope)
    if action in ("call", "once"):
        print(library.which_blas(), end="")
    if action == "once":
        _ctypes.dlclose(library._handle)
"""


@pytest.mark.parametrize(
    ("turns", "answers"),
    [
        ("call:uses1 call:uses2 call:uses1 call:uses2", "1212"),
        ("load:uses2 call:uses1 call:uses2", "12"),
        ("call:uses1 call:supplies2", "12"),
        ("load:blas2 call:prefers1", "1"),
        ("global:blas1 call:uses2", "1"),
        ("load:uses2 global:blas1 call:uses2", "2"),
        ("once:uses1 once:uses2 once:uses1", "121"),
    ],
)
def test_each_call_reaches_the_blas_that_it_would_alone(runner, libraries, turns, answers):
    command = [sys.executable, "-c", LOADER, libraries, *turns.split()]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == answers
    assert runner.run("--", *command).stdout == answers


def test_threads_and_a_constructor_that_start_together_each_reach_their_blas(runner, libraries, tmp_path):
    program = build(tmp_path / "crowd", "crowd.c", "-rdynamic", "-pthread", "-ldl")
    command = [program, *(libraries / f"lib{name}.so" for name in ("uses1", "uses2", "constructor"))]
    answers = "2 " + "12" * 8
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == answers
    assert runner.run("--", *command, check=True).stdout == answers


@pytest.mark.parametrize("flags", [[], ["-DWEAK"]], ids=["dlsym", "weak"])
def test_a_program_that_looks_for_a_blas_and_has_none_runs(runner, tmp_path, flags):
    program = build(tmp_path / "probe", "probe.c", *flags, "-ldl")
    assert runner.count("--", program) == (0, 1)
    assert runner.count("--always", "--", program) == (1, 0)


WIDE = """
import ctypes, sys, numpy as np
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
integer = sys.argv[2]
a, n = np.array([[1.0, 4], [2, 6]]), np.array(2, integer)
pivots, info = np.full(3, -1, integer), np.full(2, -1, integer)
ctypes.CDLL(None).dgetrf_(*(ctypes.c_void_p(x.ctypes.data) for x in (n, n, a, n, pivots, info)))
assert (a.tolist(), pivots.tolist(), info.tolist()) == ([[4, 0.25], [6, 0.5]], [2, 2, -1], [0, -1])
"""


@pytest.mark.parametrize(("number", "integer"), [(1, "i4"), (2, "i8")])
def test_pivots_under_a_plain_name_have_the_width_of_the_programs_lapack(runner, libraries, number, integer):
    command = [sys.executable, "-c", WIDE, libraries / f"libblas{number}.so", integer]
    assert runner.report("--always", "--", *command).sent == {"dgetrf": 1}


PLAIN = """
import ctypes, itertools, numpy as np
from programs import random
found = ctypes.CDLL(None)
def call(name, *arguments):
    keep = [np.array(x, "i4") if isinstance(x, int) else x for x in arguments]
    getattr(found, name)(*(x.encode() if isinstance(x, str) else ctypes.c_void_p(x.ctypes.data) for x in keep))
def stored(matrix, how):
    return np.asfortranarray({"N": matrix, "T": matrix.T, "C": matrix.conj().T}[how])
for letter, dtype in zip("sdcz", ("f4", "f8", "c8", "c16")):
    a, b, c, square = (random(shape, dtype) for shape in ((5, 7), (7, 3), (5, 3), (5, 5)))
    x, y, zero = *random((2, 1), dtype), np.zeros(1, dtype)
    near = dict(rtol=0, atol=40 * np.finfo(dtype).eps)
    for one, two, alpha, beta in itertools.product("NTC", "NTC", (x, zero), (y, zero)):
        p, q = stored(a if alpha else a * np.nan, one), stored(b, two)
        out = np.asfortranarray(c if beta else c * np.nan)
        call(letter + "gemm_", one, two, 5, 3, 7, alpha, p, len(p), q, len(q), beta, out, 5)
        np.testing.assert_allclose(out, alpha * (a.astype("G") @ b) + beta * c, **near)
    for part, inside in (("L", np.tri(5, dtype=bool)), ("U", np.tri(5, dtype=bool).T)):
        out = np.asfortranarray(square)
        call(letter + "syrk_", part, "N", 5, 7, x, stored(a, "N"), 5, y, out, 5)
        np.testing.assert_allclose(out, np.where(inside, x * (a.astype("G") @ a.T) + y * square, square), **near)
"""


def test_products_with_no_blas_are_right(runner):
    """The BLAS in NumPy's wheel has other names."""
    assert runner.count("--", sys.executable, "-B", "-c", PLAIN, cwd=SOURCES.parent) == (0, 4 * 38)


@pytest.mark.parametrize(
    ("mode", "status", "sent"),
    [
        ("nearest", 0, 1),
        ("upward", 0, 0),
        ("downward", 0, 0),
        ("towardzero", 0, 0),
        ("traps", 0, 1),
        ("exact", 0, 0),
        ("overflow", -signal.SIGFPE, 0),
    ],
)
def test_rounding_modes_and_traps_hold(runner, tmp_path, mode, status, sent):
    program = build(tmp_path / "environment", "environment.c", *REFERENCE, "-lm")
    alone = subprocess.run([program, mode], capture_output=True, text=True)
    done = runner.run("--always", "--report", "--", program, mode)
    assert (done.returncode, done.stdout) == (alone.returncode, alone.stdout)
    assert Report(done.stderr).totals[0] == sent
    # Some processors have no traps.
    assert done.returncode == status or "no traps" in alone.stdout
