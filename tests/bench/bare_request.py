"""A request to the daemon at MATMUL_URL with next to none of a client's time in it, as in the requests section."""

import io
import os
import re
import socket
import sys
from typing import Any
from urllib.parse import urlsplit

import numpy as np


class BareRequest:
    """Bytes that are ready to send on a kept connection. Its body is the arrays as .npy files."""

    def __init__(self, target: str, *arrays: Any, document: str = "") -> None:
        url, body = urlsplit(os.environ["MATMUL_URL"]), io.BytesIO()
        body.write(document.encode())
        for array in arrays:
            np.save(body, array)
        head = f"POST {target} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: {body.tell()}\r\n\r\n"
        self.request, self.reply = head.encode() + body.getvalue(), memoryview(bytearray(4 << 20))
        self.socket = socket.create_connection((url.hostname, url.port or 80))

    def __call__(self) -> memoryview:
        self.socket.sendall(self.request)
        received = self.socket.recv_into(self.reply)
        head = re.match(rb"(?s)HTTP/1.1 200 .*?Content-Length: (\d+).*?\r\n\r\n", self.reply)
        if not head:
            sys.exit(f"FAILED: {bytes(self.reply[: min(received, 999)])!r}")
        end = head.end() + int(head[1])
        if end > len(self.reply):
            self.reply = memoryview(bytearray(self.reply[:received]) + bytes(end - received))
        if received < end:
            self.socket.recv_into(self.reply[received:], end - received, socket.MSG_WAITALL)
        return self.reply[head.end() : end]
