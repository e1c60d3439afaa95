"""One keep-alive connection. Request and reply headers are written and parsed here, and http.client only reads bodies:
with its parser, a small product takes 1.4 times as long."""

from __future__ import annotations

import http.client
import selectors
import socket
import threading
import time
from collections.abc import Mapping, Sequence

from ._cores import allowed_cores, quota_cores

# A body up to this size leaves in one write with its head, so that the daemon wakes once.
_JOINED_BYTES = 64 << 10
_MOST_LINE_BYTES = 64 << 10
_MOST_FIELDS = 100

# A thread that blocks lets its core sleep. Waking that core and refilling its caches can take longer than the job. So
# while a GPU has been answering quickly, one thread at a time busy-waits for its reply.
_LEAST_CORES_TO_POLL = 4
_GPU_FAMILIES = ("tensor", "tiled")
_polling = threading.Lock()

# The default, epoll, would cost four more system calls.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Reply(http.client.HTTPResponse):
    fields: dict[str, str]  # of the head, by their names in lower case

    def _read_fields(self) -> dict[str, str]:
        fields: dict[str, str] = {}
        for _ in range(_MOST_FIELDS):
            name, colon, value = self.fp.readline(_MOST_LINE_BYTES).decode("latin-1").partition(":")
            if name in ("\r\n", "\n"):
                return fields
            if name.startswith((" ", "\t")):  # old proxies fold long fields, and none that matters here is long
                continue
            if not colon:
                break
            fields[name.lower()] = value.strip()
        raise ConnectionError("the reply's head is cut short or is not HTTP")

    def begin(self) -> None:
        self.status = 0
        while self.status < 200:
            line = self.fp.readline(_MOST_LINE_BYTES)
            if not (line.startswith(b"HTTP/1.") and line[9:12].isdigit()):
                raise ConnectionError(f"the reply begins with {line[:40]!r}" if line else "the connection was closed")
            self.status, self.fields = int(line[9:12]), self._read_fields()
        length = "0" if self.status in (204, 304) else self.fields.get("content-length", "")
        self.chunked, self.chunk_left = self.fields.get("transfer-encoding", "").lower() == "chunked", None
        self.length = int(length) if length.isdecimal() and not self.chunked else None
        ends_by_closing = self.length is None and not self.chunked
        is_last = line.startswith(b"HTTP/1.0") or "close" in self.fields.get("connection", "").lower()
        self.will_close = ends_by_closing or is_last


class Connection:
    def __init__(self, connected: socket.socket, poll_s: float) -> None:
        self._poll_s = poll_s if min(allowed_cores(), quota_cores()) >= _LEAST_CORES_TO_POLL else 0
        self._socket = connected
        self._selector = _Selector()
        self._selector.register(connected, selectors.EVENT_READ)
        self._expects_quick_reply = False

    def close(self) -> None:
        self._socket.close()

    def was_closed(self) -> bool:
        """An idle connection has something to read only when the daemon has closed it."""
        return bool(self._selector.select(0))

    def send(self, method: str, target: str, fields: Mapping[str, str], body: Sequence[memoryview]) -> None:
        """The target and the fields must be printable ASCII."""
        size_bytes = sum(part.nbytes for part in body)
        lines = "".join([f"{name}: {value}\r\n" for name, value in fields.items()])
        head = f"{method} {target} HTTP/1.1\r\n{lines}Content-Length: {size_bytes}\r\n\r\n".encode()
        parts = [memoryview(head), *body]
        for part in [memoryview(b"".join(parts))] if size_bytes <= _JOINED_BYTES else parts:
            # With sendall(), the socket's timeout would bound the whole part and not each wait.
            sent_bytes = 0
            while sent_bytes < part.nbytes:
                sent_bytes += self._socket.send(part[sent_bytes:])

    def _poll_until(self, deadline_s: float) -> None:
        if not _polling.acquire(blocking=False):
            return
        try:
            while not self._selector.select(0) and time.monotonic() < deadline_s:
                pass
        finally:
            _polling.release()

    def receive(self) -> Reply:
        """With its head read."""
        deadline_s = time.monotonic() + self._poll_s
        reply = Reply(self._socket)
        try:
            if self._expects_quick_reply:
                self._poll_until(deadline_s)
            reply.begin()
        except BaseException:
            reply.close()
            raise
        if "matmul-kernel" in reply.fields:
            is_from_gpu = reply.fields["matmul-kernel"] in _GPU_FAMILIES
            self._expects_quick_reply = is_from_gpu and time.monotonic() < deadline_s
        return reply
