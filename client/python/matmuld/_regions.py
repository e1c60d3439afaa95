"""Memory shared with a daemon on this host."""

from __future__ import annotations

import contextlib
import ctypes
import math
import mmap
import os
import select
import socket
import sys
import time
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from ._transport import UNSENT, Transport
from .errors import ConnectionFailed, MatmulError, Overloaded, TooLarge, Unavailable

_SOCKET_PREFIX = "@matmuld-"
_HANDOVER_TIMEOUT_S = 10
_ASK_AGAIN_S = 60


class NoRegion(Exception):
    """The daemon has none to give, so the call must use HTTP."""


def _disconnect(connection: socket.socket, owner: int) -> None:
    # Closing alone would leave the region to any child that has inherited the connection.
    if owner == os.getpid():
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    connection.close()


class Region(mmap.mmap):
    """A mapping that the daemon shares. It ends with end(), or when the last array in it has gone."""

    id: str
    address: int
    _connection: socket.socket
    _owner: int
    end: weakref.finalize[Any, Any]

    @classmethod
    def accept(cls, offer: Mapping[str, str], size_bytes: int) -> Region | None:
        # The name must be a daemon's, or a remote server could make this program write to any local service.
        if not offer.get("socket", "").startswith(_SOCKET_PREFIX):
            return None
        with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as undo:
            connection = undo.enter_context(socket.socket(socket.AF_UNIX))
            connection.settimeout(_HANDOVER_TIMEOUT_S)
            connection.connect("\0" + offer["socket"][1:])
            connection.sendall(offer["ticket"].encode())
            (descriptor,) = socket.recv_fds(connection, 1, 1)[1]
            try:
                region = cls(descriptor, size_bytes)
            finally:
                os.close(descriptor)
            region.id = offer["id"]
            region.address = ctypes.addressof(ctypes.c_char.from_buffer(region))
            region._connection, region._owner = connection, os.getpid()
            region.end = weakref.finalize(region, _disconnect, connection, region._owner)
            undo.pop_all()
            return region
        return None

    def is_shared(self) -> bool:
        """The daemon sends nothing more, so any event means that it has ended the region."""
        if not self.end.alive or self._owner != os.getpid():
            return False
        events = select.poll()
        events.register(self._connection, select.POLLIN)
        return not events.poll(0)

    def say_idle(self, is_idle: bool) -> bool:
        """The daemon may take an idle region's pages. False if it has ended the region, or is about to."""
        with contextlib.suppress(OSError):
            return self.is_shared() and self._connection.send(b"i" if is_idle else b"u", socket.MSG_NOSIGNAL) == 1
        return False


def padded(size_bytes: int) -> int:
    """In whole pages, and never zero."""
    return (size_bytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE


def region_of(array: object) -> Region | None:
    while array is not None and not isinstance(array, Region):
        array = getattr(array, "base", None)
    return array if array is not None and array.is_shared() else None


class RegionSource:
    """Asks one daemon for regions, and remembers when it has none to give. Any thread."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._was_reached = False
        self._ask_again_s = -math.inf if sys.platform == "linux" else math.inf

    def _ask(self, size_bytes: int, is_evictable: bool) -> Region | None:
        query = {"bytes": str(size_bytes), "evictable": str(is_evictable).lower()}
        try:
            region = Region.accept(self._transport.exchange("POST", "/v1/regions", query, retried=[UNSENT]), size_bytes)
        except ConnectionFailed:
            raise
        except (Overloaded, TooLarge, Unavailable):
            return None
        except MatmulError:
            region = None
        self._was_reached = region is not None
        if region is None:
            self._ask_again_s = time.monotonic() + _ASK_AGAIN_S
        return region

    def is_within_reach(self) -> bool:
        """Whether the daemon is on this host. The trial is a small region, since a daemon elsewhere would hold the
        memory until the ticket expired."""
        if not self._was_reached and time.monotonic() >= self._ask_again_s:
            self._ask(mmap.PAGESIZE, is_evictable=True)
        return self._was_reached

    def open(self, size_bytes: int, is_evictable: bool) -> Region | None:
        return self._ask(size_bytes, is_evictable) if self.is_within_reach() else None


class RegionPool:
    """Staging regions, which arrays in ordinary memory are copied through. They serve call after call, since a GPU
    pins each only once. Calls that run at once get one each."""

    def __init__(self, source: RegionSource) -> None:
        self._source = source
        self._idle: list[Region] = []

    def close(self) -> None:
        self._idle.clear()

    def _take(self, size_bytes: int) -> Region | None:
        with contextlib.suppress(IndexError):
            region = self._idle.pop()
            if size_bytes <= len(region) and region.say_idle(False):
                return region
            region.end()
            # It grows by a quarter at least, or sizes that creep upward would make a new region for each call.
            if size_bytes > len(region):
                size_bytes = max(size_bytes, len(region) + len(region) // 4)
        return self._source.open(size_bytes, is_evictable=True)

    @contextlib.contextmanager
    def borrow(self, size_bytes: int) -> Iterator[Region]:
        region = self._take(padded(size_bytes))
        if region is None:
            raise NoRegion
        try:
            yield region
        except BaseException as error:
            # With no reply from the daemon itself, the job may still be writing there. After too_large, a region that
            # an earlier call made large may be what leaves too little memory.
            if not isinstance(error, MatmulError) or error.code in ("connection", "bad_reply", "too_large"):
                region.end()
            raise
        finally:
            if region.say_idle(True):
                self._idle.append(region)
            else:
                region.end()
