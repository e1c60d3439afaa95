"""Searches that a CPU screens by 16-bit integers, on data that those cannot tell apart or cannot hold."""

import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from searching import METRICS, check, post

pytestmark = pytest.mark.parametrize("metric", METRICS)


def can_screen(device):
    flags = set(Path("/proc/cpuinfo").read_text().split())
    is_wide = "avx512f" in flags and os.environ.get("POCL_KERNELLIB_NAME") != "avx2"
    is_pocl = device["type"] == "cpu" and device["platform"] == "Portable Computing Language"
    return is_pocl and ("avx512_vnni" if is_wide else "avx2") in flags


@pytest.fixture(scope="module")
def screened(client):
    """check(), after which the same search must prove to be screened."""

    def recipe_for(queries, rows, **options):
        body = {"a": client.put("queries", queries).name, "b": client.put("rows", rows).name, "format": "none"}
        body["device"] = client.devices()[0]["id"]  # or another recipe may stand in while this one is built
        return post(client, "/v1/search", {**body, **options})["recipe"]

    if not can_screen(client.devices()[0]):
        pytest.skip("needs PoCL on AVX2, or on AVX-512 with VNNI")

    def check_screened(queries, rows, metric, top_k=5, **options):
        assert recipe_for(queries, rows, metric=metric, top_k=top_k) == "search-screened"
        return check(client, queries, rows, top_k, metric, **options)

    return check_screened


@pytest.mark.parametrize(
    "row_type, width", [("f4", 64), ("f4", 97), ("f4", 1031), ("f2", 79), (ml_dtypes.bfloat16, 80), ("i1", 113)]
)
def test_every_type_and_ragged_sizes(screened, rng, row_type, width, metric):
    rows = (rng.standard_normal((3001, width)) * 20).astype(row_type)
    mask = rng.random(len(rows)) < 0.7
    screened(rng.standard_normal((53, width), "f4"), rows, metric, mask=mask, verify=True)


def test_rows_that_differ_by_less_than_their_rounding(screened, rng, metric):
    rows = np.float32(rng.standard_normal((9000, 72)))
    queries = np.float32(rows[0] + rng.standard_normal((30, 72)) / 9)
    rows[::7] = 3 * rows[0] + 1e-4 * rng.standard_normal((len(rows[::7]), 72))
    screened(queries, rows, metric, verify=True)


def test_a_winner_that_is_rounded_down_in_every_element(screened, rng, metric):
    """Its small elements all vanish, and those of its rivals, which the query ignores, do not."""
    width = 1024
    query = np.float32([0.1] + [1] * (width - 2) + [0])
    rows = np.zeros((4000, width), "f4")
    rows[:, 0], rows[:, 1] = 32700, np.linspace(100, 400, len(rows))
    rows[2222, 1:-1] = 0.49
    _, indices = screened(np.tile(query, (9, 1)), rows, metric)
    assert (indices[:, 0] == 2222).all() or metric == "l2"


def test_ties_over_several_tiles(screened, rng, metric):
    kinds = np.float32(rng.integers(-9, 10, (500, 80)))
    rows = kinds[rng.integers(len(kinds), size=30_000)]
    _, indices = screened(kinds[:200], rows, metric, 20)
    for chosen in indices[::9]:
        assert list(chosen) == list(np.flatnonzero((rows == rows[chosen[0]]).all(axis=1))[:20])


def test_zeros_nans_and_infinities(screened, rng, metric):
    rows, queries = rng.standard_normal((3000, 68), "f4"), rng.standard_normal((20, 68), "f4")
    rows[::5], rows[3::50, 2], queries[1], queries[2, 4] = 0, np.nan, 0, np.nan
    if metric == "dot":
        rows[[77, 1999], 35], queries[0, 35] = np.inf, 1
    with np.errstate(invalid="ignore"):
        _, indices = screened(queries, rows, metric)
    assert list(indices[0, :2]) == [77, 1999] or metric != "dot"


@pytest.mark.parametrize("row_scales, query_scale", [((-16, 0, 16), 0), ((-30, -29), 17), ((17, 18), -25)])
def test_extreme_lengths(screened, rng, row_scales, query_scale, metric):
    rows = np.float32(rng.standard_normal((3000, 65)) * 10.0 ** rng.choice(row_scales, (3000, 1)))
    screened(np.float32(rng.standard_normal((20, 65)) * 10.0**query_scale), rows, metric)


@pytest.mark.parametrize("cluster_count", [1, 7])
def test_near_neighbours_far_from_the_origin(screened, rng, cluster_count, metric):
    centres = 1000 * rng.standard_normal((cluster_count, 64))
    rows = np.float32(centres[np.arange(5000) % cluster_count] + rng.standard_normal((5000, 64)))
    screened(np.float32(rows[:20] + rng.standard_normal((20, 64)) / 9), rows, metric)
