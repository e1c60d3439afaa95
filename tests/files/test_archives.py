""".npz, safetensors and gzip as their own libraries write them."""

import gzip
import io
import json
import os
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import matmuld
import ml_dtypes
import numpy as np
import pytest
import requests
import safetensors.numpy
import scipy.io
import scipy.sparse
from daemon_process import running_daemon

RNG = np.random.default_rng(2)
A, B, C = (RNG.integers(-9, 9, shape).astype("f4") for shape in ((7, 11), (11, 5), (7, 5)))
MAX_BODY = 8 << 20


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(**arrays):
    return saved(np.savez, **arrays)


PACKERS = {
    "savez": npz,
    "savez_compressed": lambda **arrays: saved(np.savez_compressed, **arrays),
    "safetensors": lambda **arrays: safetensors.numpy.save(arrays, {"format": "np"}),
    "gzipped safetensors": lambda **arrays: gzip.compress(safetensors.numpy.save(arrays)),
    "gzipped savez": lambda **arrays: gzip.compress(npz(**arrays)),
}
every_packer = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


def put(client, body, query="", **headers):
    return requests.put(f"{client.url}/v1/matrices/p?{query}", body, headers=headers)


def product(client, query="", **request):
    reply = requests.post(f"{client.url}/v1/matmul?{query}", **request)
    assert reply.status_code == 200, reply.text
    return np.load(io.BytesIO(reply.content))


def assert_refused(reply, status, mention):
    assert (reply.status_code, mention in reply.text) == (status, True), reply.text


def names(client):
    return [matrix.name for matrix in client.matrices()]


@every_packer
def test_every_type_is_stored_under_its_key(client, tmp_path, pack):
    types = ["f2", "f4", "f8", "c8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", ml_dtypes.bfloat16]
    arrays = {f"layer/{i}": abs(A).astype(dtype) for i, dtype in enumerate(types)}
    arrays.update(empty=np.zeros((0, 3)), scalar=np.array(2.5))
    (tmp_path / "file").write_bytes(pack(**arrays))
    stored = client.put("p", tmp_path / "file")
    assert sorted(f"p.{key}" for key in stored) == names(client)
    assert (stored["layer.0"].dtype, stored["layer.13"].dtype) == (np.float16, ml_dtypes.bfloat16)
    for key, array in arrays.items():
        np.testing.assert_array_equal(stored[key.replace("/", ".")].get(), array)
    one = client.put("one", tmp_path / "file", key="layer/1", dtype="f64")
    np.testing.assert_array_equal(one.get(), abs(A).astype("f8"), strict=True)
    assert one.append(A) == 7 and client.append("one", tmp_path / "file", key="layer.2") == 14


def test_fortran_order_and_big_endian(client):
    assert put(client, npz(f=np.asfortranarray(A), big=A.astype(">f8"))).status_code == 201
    for name in names(client):
        np.testing.assert_array_equal(client.matrix(name).get(), A)


@every_packer
def test_arrays_fill_operands(client, pack):
    client.put("w", B)
    np.testing.assert_array_equal(product(client, data=pack(c=C, b=B, a=A)), A @ B + C)
    np.testing.assert_array_equal(product(client, "b=w", data=pack(arr_1=C, arr_0=A)), A @ B + C)
    np.testing.assert_array_equal(product(client, data=pack(a=A, arr_0=B)), A @ B)
    np.testing.assert_array_equal(product(client, "b=w", data=pack(x=A)), A @ B)
    np.testing.assert_array_equal(product(client, files={"a": pack(x=A), "b": pack(a=A, b=B)}), A @ B)
    url = f"{client.url}/v1/matmul"
    assert_refused(requests.post(url, pack(a=A, b=B, bias=C)), 400, "'bias', which names no operand")
    assert_refused(requests.post(f"{url}?b=w", pack(a=A, b=B)), 400, "b is given twice")
    assert_refused(requests.post(url, files={"a": pack(x=A, y=B), "b": "w"}), 400, "none named a")


def test_arrays_serve_einsum_and_steps(client):
    def post(route, **request):
        reply = requests.post(f"{client.url}/v1/{route}", **request)
        assert reply.status_code == 200, reply.text
        return np.load(io.BytesIO(reply.content))

    chain = [RNG.integers(-2, 3, (2 + i % 2, 3 - i % 2)).astype("f4") for i in range(12)]
    equation = ",".join("abcdefghijklm"[i : i + 2] for i in range(12))
    np.testing.assert_array_equal(
        post(f"einsum?equation={equation}", data=saved(np.savez, *chain)), np.linalg.multi_dot(chain)
    )
    np.testing.assert_array_equal(post("einsum?equation=ij,jk", data=npz(c=C, b=B, a=A)), A @ B + C)
    steps = json.dumps([{"op": "matmul", "a": "x", "b": "w", "c": "bias"}])
    table = b"0,1,2,3,4\n" + saved(np.savetxt, C, delimiter=",")
    parts = {"steps": steps, "x": npz(x=A, w=B), "w": gzip.compress(npz(x=A, w=B)), "bias": table, "header": "true"}
    np.testing.assert_array_equal(post("steps", files=parts), A @ B + C)
    assert_refused(requests.post(f"{client.url}/v1/steps", npz(x=A, w=B)), 400, "steps")
    assert_refused(requests.post(f"{client.url}/v1/steps", table), 400, "JSON")


def test_gzip_wraps_any_body(client):
    a, b = saved(np.save, A), saved(np.save, B)
    np.testing.assert_array_equal(product(client, data=gzip.compress(a) + gzip.compress(b)), A @ B)
    np.testing.assert_array_equal(product(client, files={"a": gzip.compress(a), "b": b}), A @ B)
    form = requests.Request("POST", client.url, files={"a": gzip.compress(a), "b": b}).prepare()
    for query, body, content_type in [
        ("", a + b, ""),
        ("", form.body, form.headers["Content-Type"]),
        ("", f'{{"a": {A.tolist()}, "b": {B.tolist()}, "dtype": "f32"}}'.encode(), ""),
        ("m=7&k=11&n=5&dtype=f32", A.tobytes() + B.tobytes(), ""),
    ]:
        headers = {"Content-Encoding": "gzip", "Content-Type": content_type}
        for data in (gzip.compress(body), iter([gzip.compress(body)])):
            np.testing.assert_array_equal(product(client, f"{query}&format=npy", data=data, headers=headers), A @ B)
    assert_refused(put(client, a, **{"Content-Encoding": "gzip"}), 400, "not valid gzip")
    assert_refused(put(client, gzip.compress(gzip.compress(a))), 415, "gzipped twice")


def test_limits_hold_while_unpacking(client):
    half = np.zeros(MAX_BODY // 2 + 1, "i1")
    for pack in (PACKERS["savez_compressed"], PACKERS["gzipped safetensors"]):
        assert_refused(put(client, pack(x=half, y=half)), 413, "max_body")
        assert put(client, pack(x=half, y=half[1000:])).ok
    assert put(client, PACKERS["savez_compressed"](x=half, y=half), "key=y").ok
    part = gzip.compress(saved(np.save, half))
    assert_refused(requests.post(f"{client.url}/v1/add", files={"a": part, "b": part}), 413, "max_body")
    assert_refused(put(client, gzip.compress(b"1," * MAX_BODY)), 413, "max_body")
    assert_refused(put(client, gzip.compress(b" " * 2 * MAX_BODY), **{"Content-Encoding": "gzip"}), 413, "max_body")
    for pack in (npz, PACKERS["safetensors"]):
        assert_refused(put(client, pack(**{f"k{i}": half[:0] for i in range(4097)})), 413, "4096")
        assert_refused(put(client, pack(**{f"{i:0120}": half[:0] for i in range(9000)})), 413, "1048576")
    assert len(put(client, npz(**{f"k{i}": half[:0] for i in range(4096)}), "ttl_s=600").json()["matrices"]) == 4096


@every_packer
def test_a_damaged_file_stores_nothing(client, pack):
    body = pack(a=A, b=B)
    for length in range(12, len(body), 17):
        assert put(client, body[:length]).status_code == 400
    assert_refused(put(client, body, "key=c"), 400, "no array with the key 'c'")
    assert_refused(put(client, pack(**{"a/b": A, "a.b": B})), 400, "two arrays named 'a.b'")
    assert_refused(put(client, pack(**{"a": A, "b c": B})), 400, "'p.b c' is not a matrix name")
    assert_refused(put(client, pack(a=A, b=B / 2), "dtype=i8"), 400, "p.b")
    assert names(client) == []


def test_faults_inside_a_file_are_named(client):
    assert_refused(put(client, npz(a=A).replace(A.tobytes(), (-A).tobytes())), 400, "CRC")
    assert_refused(put(client, zipped({"a.npy": saved(np.save, A) + b"more"})), 400, "more data than its shape")
    assert_refused(put(client, safetensors.numpy.save({"a": A}) + b"more"), 400, "header lists")
    assert_refused(put(client, safetensors.numpy.save({"a": A}).replace(b"F32", b"F64")), 400, "needs 616")
    assert_refused(put(client, safetensors.numpy.save({"a": A.astype(ml_dtypes.float8_e4m3fn)})), 415, "F8_E4M3")
    assert_refused(put(client, npz(a=A, labels=np.array(["x"]))), 415, "'labels'")
    assert_refused(
        put(client, npz(a=A, labels=np.array(["x"]))), 415, "strings, not numbers; to store one of the other"
    )
    assert_refused(put(client, npz()), 400, "no arrays")
    assert put(client, npz(a=A, labels=np.array(["x"])), "key=a").ok


@pytest.mark.parametrize(
    ("body", "mention"),
    [
        (saved(scipy.io.savemat, {"a": A}), "writematrix"),
        (saved(scipy.io.mmwrite, A), "Matrix Market"),
        (saved(scipy.sparse.save_npz, scipy.sparse.csr_matrix(A)), "toarray"),
        (pickle.dumps(A), "pickle"),
        ("1,2\n3,4\n".encode("utf-16"), "UTF-16"),
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), ".xlsx"),
        (zipped({"model/data.pkl": "", "model/data/0": ""}), "PyTorch"),
        (zipped({"a.csv": "1,2\n"}), "unzip"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5e" * 32 + b"\nsize 12345\n", "Git LFS"),
        (b"ARMA_MAT_TXT_FN008\n2 2\n 1.5 2\n 3 4\n", "Armadillo"),
        *(((np.int32(n).tobytes() + RNG.random(n, "f4").tobytes()) * 3, ".fvecs") for n in (32, 123, 128, 640)),
        ((np.int32(128).tobytes() + RNG.bytes(128)) * 3, ".bvecs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(client, body, mention):
    assert_refused(put(client, body), 415, mention)
    assert_refused(requests.post(f"{client.url}/v1/matmul", files={"a": gzip.compress(body)}), 415, mention)


def test_conditions_apply_to_every_name(client):
    assert put(client, npz(b=B), **{"If-None-Match": "*"}).status_code == 201
    assert_refused(put(client, npz(a=A, b=C), **{"If-None-Match": "*"}), 412, "p.b")
    assert_refused(put(client, npz(a=A, b=C), **{"If-Match": "*"}), 412, "p.a")
    assert names(client) == ["p.b"]
    assert put(client, npz(b=C), **{"If-Match": client.matrix("p.b").etag}).status_code == 200


def test_writers_of_overlapping_names_take_turns(tmp_path):
    def write(i):
        return put(client, npz(**{key: np.array(i) for key in ["ab", "bca", "cba"][i % 3]})).ok

    with running_daemon("--data-dir", tmp_path) as address, ThreadPoolExecutor(6) as pool:
        client = matmuld.Client(address, token="")
        assert all(pool.map(write, range(30)))
        assert client.matrix("p.a").get() == client.matrix("p.b").get() == np.load(tmp_path / "p.b.npy")


def test_data_dir_gets_all_or_nothing(tmp_path):
    folder = tmp_path / "data"
    with running_daemon("--data-dir", folder, "--store-memory", "1M") as address:
        client = matmuld.Client(address, token="")
        assert put(client, zipped({"a.npy": saved(np.save, A), "../b.npy": saved(np.save, B)})).ok
        assert_refused(put(client, npz(a=C, y=np.zeros(70_000), z=np.zeros(70_000))), 507, "p.z")
        (folder / "p.z.npy").mkdir()
        assert_refused(put(client, npz(a=C, z=C)), 409, "p.z")
        (folder / "p.z.npy").rmdir()
        assert sorted(os.listdir(folder)) == ["p....b.npy", "p.a.npy"] and os.listdir(tmp_path) == ["data"]
        assert names(client) == ["p....b", "p.a"]
        np.testing.assert_array_equal(client.matrix("p.a").get(), A)
        np.testing.assert_array_equal(np.load(folder / "p.a.npy"), A)
        assert put(client, npz(a=C, z=C), "ttl_s=60").ok
        assert os.listdir(folder) == ["p....b.npy"]


def test_a_start_finishes_a_commit_and_drops_what_was_only_staged(tmp_path):
    files = {"p.a": B, "p.b": A, "p.gone": A, ".matmuld-committed.p.a/p.b": B, ".matmuld-staged.q.a/q.a": C}
    for name, array in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / f"{name}.npy", array)
    (tmp_path / ".matmuld-committed.p.a/p.gone.npy").touch()
    with running_daemon("--data-dir", tmp_path) as address:
        matrices = matmuld.Client(address, token="").matrices()
        assert [(matrix.name, matrix.shape) for matrix in matrices] == [("p.a", B.shape), ("p.b", B.shape)]
    assert sorted(os.listdir(tmp_path)) == ["p.a.npy", "p.b.npy"]
