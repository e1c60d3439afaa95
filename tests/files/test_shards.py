"""`matmul put PREFIX FOLDER` on shards as the safetensors library writes them."""

import json
import subprocess

import matmuld
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from daemon_process import BUILD, PATIENCE_S, running_daemon

RNG = np.random.default_rng(5)
INDEX = "model.safetensors.index.json"
SHARDS = [f"model-0000{number}-of-00003.safetensors" for number in (1, 2, 3)]
TYPES = ["f2", ml_dtypes.bfloat16, "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]
TENSORS = {f"layers.{i}.weight": (99 * RNG.random((3 + i, 5))).astype(dtype) for i, dtype in enumerate(TYPES)}
TENSORS |= {"scale": np.array(1.5, "f4"), "unused": np.zeros((0, 4), "f4")}


def save_model(folder, has_index, names=SHARDS):
    places = {key: names[i % len(names)] for i, key in enumerate(TENSORS)}
    for name in names:
        held = {key: tensor for key, tensor in TENSORS.items() if places[key] == name}
        safetensors.numpy.save_file(held, folder / name, {"format": "pt"})
    (folder / "config.json").write_text("{}")
    (folder / f"._{names[0]}").write_bytes(b"\0\5\26\7 as macOS leaves beside a file")
    if has_index:
        (folder / INDEX).write_text(json.dumps({"metadata": {}, "weight_map": places}, indent=2))


def put(address, folder, *flags):
    command = [BUILD / "matmul", "--url", f"http://{address}", "put", "model", folder, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def assert_holds(client, tensors):
    assert {matrix.name for matrix in client.matrices()} == {f"model.{key}" for key in tensors}
    for key, tensor in tensors.items():
        stored = client.matrix(f"model.{key}").get()
        assert stored.shape == tensor.shape and np.array_equal(stored.astype("f8"), tensor.astype("f8")), key


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(
    "names", [SHARDS, ["model.safetensors"], [f"model-0000{number}-of-00002.safetensors" for number in (0, 1)]]
)
def test_every_tensor_is_stored(address, client, tmp_path, has_index, names):
    save_model(tmp_path, has_index, names)
    ran = put(address, tmp_path)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
    assert_holds(client, TENSORS)
    assert client.matrix("model.layers.1.weight").dtype == ml_dtypes.bfloat16


def test_the_index_chooses_the_files_and_options_apply(address, client, tmp_path):
    save_model(tmp_path, has_index=True)
    safetensors.numpy.save_file(TENSORS, tmp_path / "consolidated.safetensors")
    assert put(address, f"{tmp_path}/", "--dtype", "f64").returncode == 0
    assert_holds(client, TENSORS)
    assert {matrix.dtype for matrix in client.matrices()} == {np.dtype("f8")}


def test_a_shard_may_be_larger_than_a_request(address, client, tmp_path):
    tensors = {f"w{i}": RNG.random((700, 1000), "f4") for i in range(4)}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    assert "max_body" in put(address, tmp_path / "model.safetensors").stderr
    assert put(address, tmp_path).returncode == 0
    assert_holds(client, tensors)


def add_tensor(path, key, tensor):
    safetensors.numpy.save_file({key: tensor}, path)


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 5000000\n"
FAULTS = {
    "missing": (lambda shard: shard.unlink(), SHARDS[2]),
    "pointer": (lambda shard: shard.write_text(LFS_POINTER), f"{SHARDS[2]} is a Git LFS pointer"),
    "cut": (lambda shard: shard.write_bytes(shard.read_bytes()[:-1]), f"{SHARDS[2]} is cut short"),
    "cut header": (lambda shard: shard.write_bytes(shard.read_bytes()[:30]), "cut short in its header"),
    "tiny": (lambda shard: shard.write_bytes(b"\1"), "is not a safetensors file"),
    "empty": (lambda shard: shard.write_bytes(b""), f"{SHARDS[2]} is empty"),
    "type": (lambda shard: shard.write_bytes(shard.read_bytes().replace(b'"F32"', b'"F4" ')), "has the type F4,"),
    "twice": (lambda shard: add_tensor(shard, "layers/0/weight", np.ones(2)), "keep one version"),
}


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_shard_is_named_and_nothing_is_stored(address, client, tmp_path, has_index, fault):
    damage, cause = FAULTS[fault]
    save_model(tmp_path, has_index)
    damage(tmp_path / SHARDS[2])
    ran = put(address, tmp_path)
    assert ran.returncode == 1 and cause in ran.stderr and "nothing was stored" in ran.stderr
    assert client.matrices() == []


@pytest.mark.parametrize("total", [2, 3])
def test_a_gap_among_shards_that_count_from_zero_is_named(address, client, tmp_path, total):
    names = [f"model-0000{number}-of-0000{total}.safetensors" for number in range(3)]
    save_model(tmp_path, False, names)
    (tmp_path / names[1]).unlink()
    assert f"{names[1]} is missing" in put(address, tmp_path).stderr
    assert client.matrices() == []


def test_a_faulty_index_or_an_empty_folder_is_named(address, client, tmp_path):
    assert "has no .safetensors file" in put(address, tmp_path).stderr
    save_model(tmp_path, has_index=False)
    for index, cause in {
        "{": "is not JSON with a weight_map",
        '{"weight_map": {"w": 1}}': "names no file for 'w'",
        json.dumps({"weight_map": {"w": SHARDS[0]}}): f"{SHARDS[0]} lacks 'w'",
    }.items():
        (tmp_path / INDEX).write_text(index)
        assert cause in put(address, tmp_path).stderr
    assert put(address, tmp_path, "--key", "scale").returncode == 2
    assert client.matrices() == []


def test_a_put_that_stops_midway_says_how_far_it_got(tmp_path):
    tensors = {f"w{i}": RNG.random((100, 1000), "f4") for i in range(4)}
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with running_daemon("--store-memory", "1M") as address, matmuld.Client(address, token="") as client:
        ran = put(address, tmp_path)
        assert ran.returncode == 1 and "'w2' in model.safetensors" in ran.stderr and "store_memory" in ran.stderr
        assert "only 2 of 4 tensors were stored" in ran.stderr
        assert_holds(client, {key: tensors[key] for key in ("w0", "w1")})
