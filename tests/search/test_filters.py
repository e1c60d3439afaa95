"""Labels, thresholds, slices and masks, alone and together, in each way that scores are computed."""

import io
import threading
import urllib.request

import matmuld
import numpy as np
import pytest
from searching import METRICS, check, post

# The number of queries, and the type and shape of the rows. They are scored directly, by a product of each type, with a
# row in each SIMD lane, by one work-item for each query, and after screening.
WAYS = [(1, "f4", 3000, 24), (70, "f8", 3000, 24), (70, "f2", 5000, 24), (139, "f2", 5000, 24), (9, "f4", 3000, 3)]
WAYS += [(70, "f4", 29, 8), (1, "f4", 60_000, 72), (70, "f2", 60_000, 72)]


@pytest.fixture(params=WAYS, ids=str)
def operands(request, client, rng):
    count, dtype, *shape = request.param
    rows = rng.standard_normal(shape).astype(dtype)
    return rng.standard_normal((count, shape[1])).astype(dtype), rows, client.put("rows", rows)


@pytest.mark.parametrize("metric", METRICS)
def test_filters_combine(client, rng, operands, metric):
    queries, rows, stored = operands
    labels, each = rng.integers(-2, 3, len(rows)), rng.integers(-2, 4, len(queries))
    mask, part = rng.random(len(rows)) < 0.7, slice(len(rows) // 3, -5)
    short_labels, short_mask = client.put("labels", labels[:-9]), client.put("mask", mask[: len(rows) // 2])
    for filters in (
        {"labels": labels, "label": -2},
        {"labels": short_labels, "label": each},
        {"labels": client.put("rare", rng.integers(0, 500, len(rows), "i4")), "label": each},
        {"labels": client.put("sorted", np.arange(len(rows)) // 300), "label": 1},
        {"within": part},
        {"within": slice(256, None), "mask": short_mask},
        {"within": part, "mask": mask, "labels": short_labels, "label": each},
    ):
        check(client, queries, rows, 7, metric, stored=stored, verify=True, **filters)


@pytest.mark.parametrize("metric", METRICS)
def test_a_threshold_cuts_the_reply_short(client, rng, operands, metric):
    queries, _, stored = operands
    scores, indices = client.search(queries, stored, 9, metric)
    each = scores[np.arange(len(queries)), rng.integers(9, size=len(queries))]
    for threshold in each, float(each[0]), np.inf, -np.inf, np.nan:
        limit = np.reshape(threshold, (-1, 1))
        keeps = scores <= limit if metric == "l2" else scores >= limit
        got_scores, got_indices = client.search(queries, stored, 9, metric, threshold=threshold, verify=True)
        assert (got_indices == np.where(keeps, indices, -1)).all()
        assert (got_scores == np.where(keeps, scores, np.inf if metric == "l2" else -np.inf)).all()


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "f8"])
def test_labels_of_any_type_that_holds_whole_numbers(client, dtype):
    rows, labels = np.float32([[1], [2], [3], [4]]), np.array([100, 0, 100, 1], dtype)
    for operand in labels, client.put("labels", labels):
        assert list(client.search([1.0], rows, 3, labels=operand, label=100)[1]) == [2, 0, -1]
        assert list(client.search([1.0], rows, 1, labels=operand, label=100 + 2**32)[1]) == [-1]


def test_large_labels_keep_every_digit(client):
    client.put("labels", np.int64([2**62, 2**62 + 1]))
    assert list(client.search([1.0], [[1.0], [2]], 2, labels="labels", label=2**62)[1]) == [0, -1]


def test_a_filter_that_is_sent_may_cover_only_the_slice(client):
    body = {"a": [1], "b": [[1], [2], [3], [4], [5]], "rows": "1:4", "top_k": 3}
    assert post(client, "/v1/search", {**body, "mask": [1, 0, 1]})["indices"] == [3, 1, -1]
    assert post(client, "/v1/search", {**body, "labels": [7, 7, 0], "label": 7})["indices"] == [2, 1, -1]
    assert post(client, "/v1/search", {**body, "rows": "4:2"})["indices"] == [-1] * 3


def test_in_steps_jobs_and_with_raw_queries(client):
    rows, labels = client.put("rows", np.float32([[1], [2], [3], [4]])), client.put("labels", [5, 6, 5, 5])
    step = {"op": "search", "a": np.float32([[1], [1]]), "b": rows, "labels": labels, "label": np.array([5, 6])}
    assert client.steps([{**step, "top_k": 2, "threshold": 2, "rows": slice(3)}])[1].tolist() == [[2, -1], [1, -1]]
    job = client.submit([1.0], rows, operation="search", labels=labels, label=5, within=slice(3), top_k=1)
    assert job.result()[1].tolist() == [2]
    target = "/v1/search?b=rows&dtype=f32&m=1&labels=labels&label=5&threshold=.2e+1&top_k=3&format=npy"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    reply = io.BytesIO(opener.open(client.url + target, np.float32(1).tobytes()).read())
    assert [np.load(reply).tolist() for _ in range(2)] == [[[4, 3, -np.inf]], [[3, 2, -1]]]


def test_searches_go_on_while_rows_and_then_labels_are_appended(client):
    rows, labels = client.put("rows", np.float32([[0]])), client.put("labels", np.int32([0]))

    def write():
        for row in range(1, 150):
            rows.append(np.float32([[row]]))
            labels.append(np.int32([row % 2]))

    writer = threading.Thread(target=write)
    writer.start()
    while writer.is_alive():
        labelled = labels.shape[0]
        (score,), (index,) = client.search(np.float32([1]), "rows", 1, labels="labels", label=0)
        assert score == index >= labelled - 2 and index % 2 == 0


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"label": 1}, "go together"),
        ({"labels": [1, 2, 3]}, "go together"),
        ({"labels": [1, 2], "label": 1}, "labels (2,)"),
        ({"labels": "four", "label": 1}, "labels (4,)"),
        ({"mask": "four"}, "mask (4,)"),
        ({"labels": [1, 2, 3], "label": [1, 2]}, "label (2,)"),
        ({"labels": [1, 2, 3], "label": 1.5}, "label"),
        ({"labels": "halves", "label": 1}, "labels"),
        ({"threshold": [[1, 2], [3, 4]]}, "threshold (2, 2)"),
        ({"rows": "1:3", "mask": [1]}, "or of those in rows"),
        ({"rows": "1"}, "rows must be a range"),
    ],
)
def test_refusals(client, changes, words):
    client.put("four", [1, 2, 3, 4])
    client.put("halves", [1, 2.5, 3])
    reply = post(client, "/v1/search", {"a": [1, 2], "b": [[1, 2], [3, 4], [5, 6]], **changes})
    assert reply["status"] == 400 and words in reply["detail"]


def test_python_refuses_a_slice_with_a_step_and_a_fraction_for_a_label(client):
    with pytest.raises(ValueError, match="step"):
        client.search([1.0], [[1.0]], within=slice(0, 4, 2))
    with pytest.raises(matmuld.BadRequest, match="label"):
        client.search([1.0], [[1.0]], labels=[1], label=np.array([0.5]))


@pytest.mark.parametrize("label", [2**63, 2**64 - 1, -(2**64)])
def test_a_label_beyond_i64_is_refused(client, label):
    reply = post(client, f"/v1/search?label={label}", {"a": [1], "b": [[1]], "labels": [1]})
    assert reply["status"] == 400 and "label" in reply["detail"]
