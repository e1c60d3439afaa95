"""Queries sent as bare elements, and the bodies that must not be taken for those."""

import gzip
import http.client
import io
import json

import ml_dtypes
import numpy as np
import pytest

OCTETS = {"Content-Type": "application/octet-stream"}


def send(client, query, body, headers=OCTETS):
    connection = http.client.HTTPConnection(client.url.removeprefix("http://"), timeout=180)
    connection.request("POST", f"/v1/search?top_k=3&metric=l2&{query}", body, headers)
    reply = connection.getresponse()
    content = reply.read()
    connection.close()
    return json.loads(content) if "json" in reply.headers["Content-Type"] else content


def nearest(queries, rows):
    distances = ((np.float64(queries)[:, None] - np.float64(rows)) ** 2).sum(axis=2)
    return np.argsort(distances, axis=1, kind="stable")[:, :3]


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize(
    "name, dtype", [("f16", "f2"), ("bf16", ml_dtypes.bfloat16), ("f32", "f4"), ("f64", "f8"), ("i8", "i1")]
)
def test_every_type_however_it_is_sent(client, rng, name, dtype, count):
    rows, queries = (rng.integers(-40, 40, (n, 37)).astype(dtype) for n in (211, count))
    client.put("rows", rows)
    client.put("columns", rows.T)
    body, expected = queries.tobytes(), nearest(queries, rows)
    for query, sent, headers in [
        ("b=rows", body, OCTETS),
        ("b=rows", body, {}),
        (f"b=rows&m={count}", body, {}),
        ("b=rows", iter([body[:5], body[5:]]), OCTETS),
        ("b=rows", gzip.compress(body), {"Content-Encoding": "gzip"}),
        ("b=columns&trans_b", body, OCTETS),
    ]:
        reply = send(client, f"dtype={name}&{query}", sent, headers)
        indices = np.frombuffer(reply, "i8", offset=expected.size * (8 if name == "f64" else 4))
        np.testing.assert_array_equal(indices.reshape(count, 3), expected)


def test_other_bodies_are_still_read_by_their_content(client, rng):
    """Each has a length that is a whole number of queries."""
    rows, queries = rng.integers(-9, 9, (50, 2)).astype("f4"), np.float32([[1, 2], [-3, 4]])
    client.put("rows", rows)
    file, archive = io.BytesIO(), io.BytesIO()
    np.save(file, queries)
    np.savez(archive, a=queries)
    texts = [b'{"a": [[1, 2], [-3, 4]]}', b"1,2\n-3,4\n", "größe,höhe\n1,2\n-3,4\n".encode("latin-1")]
    texts = [text + b"\n" * (-len(text) % 8) for text in texts]
    for body in [*texts, file.getvalue(), archive.getvalue(), gzip.compress(texts[1])]:
        assert send(client, "b=rows&dtype=f32&format=json", body)["indices"] == nearest(queries, rows).tolist()
    assert "JSON" in send(client, "b=rows&dtype=f32", b'{"a": [[1, 2], [')["detail"]
    assert "UTF-16" in send(client, "b=rows&dtype=f32", "1,2".encode("utf-16"), {})["detail"]


@pytest.mark.parametrize(
    "start, query",
    [(b"\xff\xfe", ""), (b"\x80\x04", ""), (b"\x1f\x8b", ""), (b"1,\xb7", ""), (b"\x1f\x8b\x08", "&m=1")],
)
def test_elements_that_begin_as_a_file_does(client, rng, start, query):
    rows = rng.standard_normal((50, 2), "f4")
    client.put("rows", rows)
    body = start.ljust(3, b"\xa0") + b"\x3f\xa1\xa2\xa3\xbf"
    expected = nearest(np.frombuffer(body, "f4")[None], rows)
    assert send(client, f"b=rows&dtype=f32&format=json{query}", body)["indices"] == expected.tolist()


def test_refusals_name_the_cause(client, rng):
    client.put("rows", rng.standard_normal((50, 5), "f4"))
    for query, size, cause in [
        ("b=rows&dtype=f32", 24, "24 bytes, which is not a whole number of queries of 5 values in f32"),
        ("b=rows&dtype=f32&m=1", 40, "40 bytes, but its sizes and dtype call for 20"),
        ("b=rows&m=1", 20, "need dtype"),
        ("dtype=f32&m=1", 20, "a stored matrix as b"),
        ("b=absent&dtype=f32", 20, "absent"),
        ("b=rows", 20, "dtype in the query"),
    ]:
        assert cause in send(client, query, bytes(size))["detail"]
    assert "over 20 bytes" in send(client, "b=rows&dtype=f32&m=1", iter([bytes(20), bytes(20)]))["detail"]
