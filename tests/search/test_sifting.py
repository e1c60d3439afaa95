"""Searches and products with top_k whose scores Hopper's matrix units sift as they make them."""

import re

import ml_dtypes
import numpy as np
import pytest
from searching import METRICS, check, post

pytestmark = [
    pytest.mark.parametrize("row_type", ["f2", ml_dtypes.bfloat16]),
    pytest.mark.parametrize("count", [5, 200]),
]


@pytest.fixture(autouse=True)
def hopper(client):
    device = client.devices()[0]
    if not re.search(r"NVIDIA G?H\d+", device["name"]) or int(device["driver"].split(".")[0]) < 555:
        pytest.skip("needs an NVIDIA GPU of compute capability 9.0, with driver 555 or later")


def recipe_for(client, route, a, b, **options):
    """Unless the device is named, another recipe may stand in while this one is built."""
    body = {"a": client.put("a", a).name, "b": client.put("b", b).name, "device": client.devices()[0]["id"]}
    return post(client, route, {**body, "format": "none", **options})["recipe"]


@pytest.mark.parametrize("metric", METRICS)
def test_a_search(client, rng, row_type, count, metric):
    rows = rng.standard_normal((20_011, 72)).astype(row_type)
    queries = rng.standard_normal((count, 72)).astype(row_type)
    assert recipe_for(client, "/v1/search", queries, rows, metric=metric, top_k=7) == "wgmma-sift"
    check(client, queries, rows, 7, metric, stored=client.matrix("b"))


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_product(client, rng, row_type, count, is_transposed):
    a, b = rng.integers(-9, 10, (count, 40)), rng.integers(-9, 10, (40, 5000))
    options = {"top_k": 7, "trans_b": is_transposed, "out_dtype": "f32"}
    held = np.ascontiguousarray(b.T) if is_transposed else b
    assert recipe_for(client, "/v1/matmul", a.astype(row_type), held.astype(row_type), **options) == "wgmma-sift"
    best, indices = client.matmul(client.matrix("a"), client.matrix("b"), **options)
    assert (indices == np.argsort(-(a @ b), kind="stable")[:, :7]).all()
    assert (best == np.take_along_axis(a @ b, indices, 1)).all()
