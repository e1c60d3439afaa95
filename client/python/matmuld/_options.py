"""Options as the daemon reads them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import dtype_name


def _option_text(key: str, value: Any) -> str:
    if key in ("store", "as") and not isinstance(value, str):
        raise TypeError(f"{key} must be a name for the result, not {value!r}")
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (complex, np.complexfloating)):
        return f"{float(value.real)!r},{float(value.imag)!r}"
    if isinstance(value, (float, np.floating)):
        return repr(float(value))
    if key.endswith("dtype") and not isinstance(value, str):
        return dtype_name(np.dtype(value)) or str(np.dtype(value).name)
    if isinstance(value, slice):
        if value.step not in (None, 1):
            raise ValueError(f"{key} must be a slice with no step")
        return ":".join("" if bound is None else str(bound) for bound in (value.start, value.stop))
    if key == "work_group" and not isinstance(value, str):
        return "x".join(map(str, value))
    return str(value)


def _is_absent(key: str, value: Any) -> bool:
    return value is None or (key == "store" and isinstance(value, (bool, np.bool_)) and not value)


def option_texts(options: Mapping[str, Any]) -> dict[str, str]:
    return {key: _option_text(key, value) for key, value in options.items() if not _is_absent(key, value)}
