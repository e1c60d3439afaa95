"""Large copies on several threads, and results' memory, which is reused because fresh pages cost more than a copy."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import os
import weakref
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from ._arrays import Array
from ._cores import allowed_cores

_PIECE_BYTES = 2 << 20
_PIECES_PER_THREAD = 4  # at most, so that the others make up for a thread that starts late
_MAX_THREADS = 16
_SPARE_RESULTS = 4
_SPARE_BYTES = 64 << 10  # at least, or small results would push out the blocks that are worth keeping


def _thread_count() -> int:
    return min(allowed_cores(), _MAX_THREADS)


@functools.lru_cache(maxsize=1)
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork leaves threads behind."""
    return ThreadPoolExecutor(_MAX_THREADS, "matmuld-copy")


def _pieces(to: Array, source: Array) -> list[tuple[Array, Array]]:
    count = min(to.nbytes // _PIECE_BYTES, _PIECES_PER_THREAD * _thread_count())
    if count < 2:
        return [(to, source)]
    axis = max(range(to.ndim), key=lambda axis: (min(to.shape[axis], count), abs(to.strides[axis])))
    to, source, length = to.swapaxes(0, axis), source.swapaxes(0, axis), -(-to.shape[axis] // count)
    return [(to[at : at + length], source[at : at + length]) for at in range(0, len(to), length)]


def _copy_pieces(pieces: collections.deque[tuple[Array, Array]]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            np.copyto(*pieces.popleft())


def copy_all(pairs: Sequence[tuple[Array, Array]]) -> None:
    """Each pair is a destination and a source of one shape and type."""
    pieces = collections.deque(piece for to, source in pairs for piece in _pieces(to, source))
    thread_count = min(sum(to.nbytes for to, _ in pairs) // _PIECE_BYTES, _thread_count())
    helpers: list[Future[None]] = []
    try:
        # The pool takes no work while the interpreter exits.
        with contextlib.suppress(RuntimeError):
            helpers.extend(_threads(os.getpid()).submit(_copy_pieces, pieces) for _ in range(thread_count - 1))
        _copy_pieces(pieces)
    finally:
        pieces.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()


class ResultMemory:
    """Any thread."""

    def __init__(self) -> None:
        self._spare: collections.deque[Array] = collections.deque(maxlen=_SPARE_RESULTS)

    def close(self) -> None:
        self._spare = collections.deque(maxlen=_SPARE_RESULTS)

    def _take_block(self, size_bytes: int) -> Array:
        with contextlib.suppress(IndexError):
            for _ in range(len(self._spare)):
                block = self._spare.pop()
                if size_bytes <= block.size <= 2 * size_bytes:
                    return block
                self._spare.appendleft(block)
        return np.empty(size_bytes, np.uint8)

    def empty(self, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
        size_bytes = math.prod(shape) * dtype.itemsize
        if size_bytes < _SPARE_BYTES:
            return np.empty(shape, dtype)
        block = self._take_block(size_bytes)
        # With a memoryview in between, NumPy makes `owner`, not the block, the base of every view.
        owner = np.frombuffer(block.data, np.uint8, size_bytes)
        weakref.finalize(owner, _keep, weakref.ref(self._spare), block).atexit = False
        return owner.view(dtype).reshape(shape)


def _keep(spare: weakref.ref[collections.deque[Array]], block: Array) -> None:
    if (blocks := spare()) is not None:
        blocks.append(block)
