"""Appends, overwrites and conditional writes through the Python client, with NumPy reading data_dir meanwhile."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import random_array
from daemon_process import running_daemon
from matmuld import Client, MatmulError, PreconditionFailed

ROWS = random_array((1200, 7))
SAVED = {"plain": ROWS[:5], "fortran": np.asfortranarray(ROWS[:5]), "swapped": ROWS[:5].astype(">f4")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name, array in SAVED.items():
        np.save(folder / name, array)
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with running_daemon("--data-dir", folder) as address, Client(address, "") as client:
        yield client


def test_a_handle_follows_its_appends(client):
    assert client.append("w", ROWS[:3], dtype="f32") == 0
    w = client.matrix("w")
    assert w.append(ROWS[3:10].astype(np.float64)) == 3 and w.append(ROWS[10]) == 10
    assert w == client.matrix("w") and w.shape == (11, 7)
    np.testing.assert_array_equal(w.get(slice(2, -1)), ROWS[2:10])
    np.testing.assert_array_equal(w.get(slice(None, 0)), ROWS[:0])
    with pytest.raises(ValueError, match=r"\.T"):
        w.T.append(ROWS[0])


def test_overwriting_is_assigning_to_rows(client, folder):
    expected = ROWS[:300].copy()
    w = client.put("changed", expected)
    for at in (5, [9, 2, 3, 4, 299], slice(None, 3), slice(20, 40, 7), range(8, 2, -1), np.uint8([254, 255, 0]), []):
        expected[at] = -ROWS[300:600][at]
        w.overwrite(at, expected[at].astype(np.float64), if_match=w.etag)
        np.testing.assert_array_equal(w.get(), expected)
    for at in (-1, slice(-2, 300), slice(298, None), [True, False], [0.0, 1.0]):
        pytest.raises(ValueError, w.overwrite, at, ROWS[:2])
    pytest.raises(ValueError, w.T.overwrite, 0, ROWS[0])
    np.testing.assert_array_equal(np.load(folder / "changed.npy"), expected)


def test_a_large_overwrite_is_whole_or_refused(client):
    w = client.put("long", np.zeros((200_000, 4), np.float32))
    w.overwrite(slice(0, 200_000), np.ones((200_000, 4), np.float32))
    w.overwrite(range(0, 200_000, 40), np.full((5000, 4), 2))
    with pytest.raises(MatmulError, match="connection_buffer"):
        w.overwrite(range(0, 200_000, 2), np.zeros((100_000, 4)))
    assert w.get().sum() == 4 * 205_000


def test_a_stale_etag_changes_nothing(client):
    w = client.put("guarded", ROWS[:2], if_none_match="*")
    stale = w.etag
    w.append(ROWS[2], if_match=stale)
    for call in (
        lambda: client.put("guarded", ROWS, if_none_match="*"),
        lambda: client.put("guarded", np.zeros((1024, 1024)), if_match=stale),
        lambda: w.append(ROWS, if_match=stale),
        lambda: w.overwrite(0, ROWS[9], if_match=stale),
        lambda: w.get(if_match=stale),
        lambda: w.delete(if_match=stale),
    ):
        pytest.raises(PreconditionFailed, call)
    np.testing.assert_array_equal(w.get(if_match=w.etag), ROWS[:3])
    w.delete(if_match=client.matrix("guarded").etag)


@pytest.mark.parametrize("name", SAVED)
def test_numpy_loads_the_file_at_every_moment(client, folder, name):
    with ThreadPoolExecutor(1) as pool:
        appending = pool.submit(lambda: [client.append(name, ROWS[at : at + 13]) for at in range(5, len(ROWS), 13)])
        while not appending.done():
            loaded = np.load(folder / f"{name}.npy")
            assert np.array_equal(loaded, ROWS[: len(loaded)])
        assert appending.result() == list(range(5, len(ROWS), 13))
    np.testing.assert_array_equal(np.load(folder / f"{name}.npy", mmap_mode="r"), ROWS)
