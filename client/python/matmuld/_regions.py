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
_OVERSIZED_S = 60


def _disconnect(connection: socket.socket, owner: int) -> None:
    # Closing alone would leave the region to any child that has inherited the connection.
    if owner == os.getpid():
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    connection.close()


class Region(mmap.mmap):
    """It ends with end(), or when the last array in it has gone."""

    id: str
    address: int
    used_bytes: int  # by the call that has borrowed it
    filled_s: float  # when a call last needed much of it
    _connection: socket.socket
    _owner: int
    end: weakref.finalize[Any, Any]

    @classmethod
    def accept(cls, offer: Mapping[str, str], size_bytes: int) -> Region | None:
        # A reply from afar must not make this program write to any other service.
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
            region.id, region.filled_s = offer["id"], time.monotonic()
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
        """Tried with a small region, since a daemon on another host holds the memory until the ticket expires."""
        if not self._was_reached and time.monotonic() >= self._ask_again_s:
            self._ask(mmap.PAGESIZE, is_evictable=True)
        return self._was_reached

    def open(self, size_bytes: int, is_evictable: bool) -> Region | None:
        return self._ask(size_bytes, is_evictable) if self.is_within_reach() else None


class RegionPool:
    """Regions that serve call after call, since a GPU pins each once. It has one for each call at a time."""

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
            # Sizes that creep upward would otherwise make a new region for each call.
            if size_bytes > len(region):
                size_bytes = max(size_bytes, len(region) + len(region) // 4)
        return self._source.open(size_bytes, is_evictable=True)

    @contextlib.contextmanager
    def borrow(self, size_bytes: int) -> Iterator[Region | None]:
        region = self._take(size_bytes)
        if region is None:
            yield None
            return
        region.used_bytes = size_bytes
        try:
            yield region
        except BaseException as error:
            # With no reply from the daemon itself, the job may still be writing there.
            if not isinstance(error, MatmulError) or error.code in ("connection", "bad_reply"):
                region.end()
            raise
        finally:
            if region.used_bytes >= len(region) // 4:
                region.filled_s = time.monotonic()
            elif time.monotonic() > region.filled_s + _OVERSIZED_S:
                region.end()
            if region.say_idle(True):
                self._idle.append(region)
            else:
                region.end()
