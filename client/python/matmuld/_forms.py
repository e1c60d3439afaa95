"""Multipart bodies, which carry any number of arrays without copying them."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

import numpy as np

from ._arrays import encode


class Form(list[memoryview]):
    """An array travels as a .npy file, and any other value as JSON."""

    def __init__(self, parts: Iterable[tuple[str, Any]]) -> None:
        super().__init__()
        boundary = secrets.token_hex(16)
        self.content_type = f"multipart/form-data; boundary={boundary}"
        for name, value in parts:
            label = quote(name, safe="[]")
            self._add_text(f'\r\n--{boundary}\r\nContent-Disposition: form-data; name="{label}"\r\n\r\n')
            if isinstance(value, np.ndarray):
                self.extend(encode(value))
            else:
                self._add_text(json.dumps(value))
        self._add_text(f"\r\n--{boundary}--\r\n")

    def _add_text(self, text: str) -> None:
        self.append(memoryview(text.encode()))


def pack(document: Any, parts: Sequence[tuple[str, Any]]) -> list[memoryview]:
    """The document and its parts say the same. JSON is quicker for both sides, where no array has to travel."""
    if any(isinstance(value, np.ndarray) for _, value in parts):
        return Form(parts)
    return [memoryview(json.dumps(document).encode())]
