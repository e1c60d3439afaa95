"""Delimited text as NumPy, pandas and R write it, and as they read it back."""

import io
import subprocess

import matmuld
import numpy as np
import pandas as pd
import pytest
import requests

RNG = np.random.default_rng(1)
X = RNG.standard_normal((130, 5)) * 10.0 ** RNG.integers(-6, 7, (130, 5))
FRAME = pd.DataFrame(X, columns=["width [m]", 'say "b"', "c,d", "größe", "two\nlines"])
NAMED = FRAME.set_axis([f"row #{i}, kept" for i in range(len(X))])

WRITERS = {
    "savetxt": lambda path: np.savetxt(path, X),
    "savetxt with comments": lambda path: np.savetxt(path, X, delimiter=",", header="a,b\n1,2", footer="end"),
    "savetxt with tabs": lambda path: np.savetxt(path, X, "%28.17g", delimiter="\t", newline="\r\n"),
    "savetxt with a header": lambda path: np.savetxt(path, X, header="a b c d e", comments=""),
    "default frame": pd.DataFrame(X).to_csv,
    "named columns": FRAME.to_csv,
    "named rows": NAMED.to_csv,
    "dated rows": FRAME.set_axis(pd.date_range("2024-01-01", periods=len(X), freq="h")).to_csv,
    "no index": lambda path: FRAME.to_csv(path, index=False),
    "no index label": lambda path: NAMED.to_csv(path, index_label=False),
    "bare": lambda path: FRAME.to_csv(path, index=False, header=False),
    "all quoted": lambda path: FRAME.to_csv(path, quoting=1),
    "German": lambda path: NAMED.to_csv(path, sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"),
    "quoted decimal commas": lambda path: FRAME.to_csv(path, decimal=",", encoding="utf-8-sig"),
    "tabs": lambda path: NAMED.to_csv(path, sep="\t"),
    "gzipped": lambda path: FRAME.to_csv(path, compression="gzip"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_python_writes(client, tmp_path, writer):
    WRITERS[writer](tmp_path / "x")
    np.testing.assert_array_equal(client.put("x", tmp_path / "x").get(), X)


@pytest.mark.parametrize("values", [X, RNG.integers(-9, 99, (7, 3)), X[:, :1], RNG.integers(0, 99, (7, 1))])
def test_numbered_columns_are_asked_about(client, tmp_path, values):
    pd.DataFrame(values).to_csv(tmp_path / "x", index=False)
    with pytest.raises(matmuld.BadRequest, match="header=true"):
        client.put("x", tmp_path / "x")
    np.testing.assert_array_equal(client.put("x", tmp_path / "x", header=True).get(), values)


@pytest.mark.parametrize(
    "cells", [(0, 0), (0, 4), (129, 0), (129, 4), *((row, slice(None)) for row in (0, 110, 129)), (slice(None), 4)]
)
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("sep", ",\t")
def test_missing_values_are_never_dropped(client, tmp_path, cells, index, sep):
    values = X.copy()
    values[cells] = np.nan
    frame = pd.DataFrame(values, columns=list("abcde"))
    frame.to_csv(tmp_path / "x", index=index, sep=sep)
    row, column = np.argwhere(np.isnan(values))[0]
    with pytest.raises(matmuld.BadRequest, match=f"empty cell at line {row + 2}, column {column + 1 + index}"):
        client.put("x", tmp_path / "x")
    frame.to_csv(tmp_path / "x", index=index, sep=sep, na_rep="NaN")
    np.testing.assert_array_equal(client.put("x", tmp_path / "x").get(), values)


@pytest.mark.parametrize("sep", ",\t ")
def test_any_token_may_name_a_row(client, tmp_path, sep):
    tokens = ["[PAD]", *"!\"#$%&'()*+,-./0;|", "##ing", "#1", '"', "nan", "total", "1990", "é", "#end"]
    values = X[: len(tokens)]
    pd.DataFrame(values, tokens).to_csv(tmp_path / "x", sep=sep, header=sep != " ")
    options = {"row_names": True} if sep == " " else {}
    np.testing.assert_array_equal(client.put("x", tmp_path / "x", **options).get(), values)
    lines = (sep.join([token, *map(str, row)]) for token, row in zip(tokens, values) if token != sep)
    (tmp_path / "x").write_text("\n".join(lines), "utf-8")
    kept = [token != sep for token in tokens]
    np.testing.assert_array_equal(client.put("x", tmp_path / "x", row_names=True).get(), values[kept])


@pytest.mark.parametrize(
    ("frame", "mention"),
    [
        (FRAME.set_axis(pd.MultiIndex.from_product([["a"], range(1, 6)]), axis=1), "second header"),
        (FRAME.set_axis(pd.MultiIndex.from_product([range(65), range(2)])), "several columns"),
        (FRAME.reset_index(), "several columns"),
        (FRAME.set_axis(range(2019, 2024), axis=1), "header=true"),
        (FRAME.rename_axis("index"), "row_names=true"),
        (pd.concat([FRAME, FRAME.sum().to_frame("Total").T]), "'Total'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_labels_never_become_data(client, tmp_path, frame, mention):
    frame.to_csv(tmp_path / "x")
    with pytest.raises(matmuld.BadRequest, match=mention):
        client.put("x", tmp_path / "x")


def test_one_cell_has_two_axes(client, tmp_path):
    np.savetxt(tmp_path / "x", X[:1, :1])
    np.testing.assert_array_equal(client.put("x", tmp_path / "x").get(), X[:1, :1], strict=True)


def run_r(folder, program):
    X.T.tofile(folder / "bytes")
    start = f'x <- matrix(readBin("bytes", "double", {X.size}), {len(X)})'
    subprocess.run(["Rscript", "--vanilla", "-e", f"{start}; {program}"], cwd=folder, check=True)


def test_r_writes(client, tmp_path):
    calls = [
        "write.csv(x, %s)",
        "write.csv2(x, %s)",
        "write.csv(x, %s, row.names=FALSE)",
        "write.csv(x, gzfile(%s), quote=FALSE)",
        "write.table(x, %s)",
        r'write.table(x, %s, sep="\t", col.names=NA)',
        "write.table(x, %s, row.names=FALSE, col.names=FALSE)",
    ]
    run_r(
        tmp_path,
        "; ".join([*(call % f'"{i}"' for i, call in enumerate(calls)), 'saveRDS(x, "rds"); save(x, file="rda")']),
    )
    for i, call in enumerate(calls):
        np.testing.assert_allclose(client.put("x", tmp_path / str(i)).get(), X, rtol=1e-14, err_msg=call)
    for name in ("rds", "rda"):
        with pytest.raises(matmuld.UnsupportedMedia, match="write.csv"):
            client.put("x", tmp_path / name)


def test_r_reads(client, tmp_path):
    client.put("x", np.vstack([X, [np.nan, np.inf, -np.inf, 0, 1]]))
    (tmp_path / "x.csv").write_bytes(requests.get(f"{client.url}/v1/matrices/x?format=csv").content)
    expected = "rbind(x, c(NaN, Inf, -Inf, 0, 1))"
    run_r(tmp_path, f'stopifnot(all.equal(unname(as.matrix(read.csv("x.csv", FALSE))), {expected}, 1e-15))')


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8"])
def test_csv_reads_back_to_the_same_bits(client, tmp_path, dtype):
    values = np.frombuffer(RNG.bytes(8 * 600), dtype).reshape(-1, 6).copy()
    if values.dtype.kind == "f":
        values[np.isnan(values)] = np.nan
        values[1, :3] = np.inf, -np.inf, -0.0
    client.put("x", values)
    reply = requests.get(f"{client.url}/v1/matrices/x", headers={"Accept": "text/csv"})
    assert reply.headers["Content-Type"] == "text/csv"
    assert np.loadtxt(io.BytesIO(reply.content), dtype, delimiter=",").tobytes() == values.tobytes()
    (tmp_path / "x").write_bytes(reply.content)
    assert client.put("y", tmp_path / "x", dtype=values.dtype).get().tobytes() == values.tobytes()


def test_csv_in_a_product(client):
    a, b = RNG.integers(3, 99, (40, 70)), RNG.standard_normal((70, 200)).astype("f4")
    client.put("b", b)
    table = pd.DataFrame(a).to_csv()
    for body in ({"data": table}, {"files": {"a": table}}):
        reply = requests.post(f"{client.url}/v1/matmul?b=b&format=csv", **body)
        assert reply.headers["Matmul-Dtype"] == "f32"
        np.testing.assert_allclose(np.loadtxt(io.BytesIO(reply.content), delimiter=","), a @ b, atol=0.01)


@pytest.mark.parametrize(
    ("request_fields", "expected"),
    [
        ({"a": [1, 2], "b": 0.5}, "1.5\n2.5\n"),
        ({"a": 1, "b": 2}, "3\n"),
        ({"a": [[]], "b": 2}, ""),
        ({"a": [[[1]]], "b": 2}, "two axes"),
        ({"a": [1], "b": 2, "dtype": "c64"}, "real numbers"),
        ({"a": [1], "b": 2, "top_k": 1}, "top_k"),
    ],
)
def test_what_csv_can_hold(client, request_fields, expected):
    reply = requests.post(f"{client.url}/v1/add?format=csv", json={"dtype": "f32", **request_fields})
    if expected.strip()[:1].isalpha():
        assert reply.status_code == 400 and expected in reply.json()["detail"]
    else:
        assert (reply.status_code, reply.text) == (200, expected)
