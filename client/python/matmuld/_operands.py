"""What callers pass as operands, as NumPy arrays. torch and pandas are never imported here."""

from __future__ import annotations

import numbers
import sys
from typing import Any

import numpy as np

from ._arrays import Array, numpy_dtype


def _from_tensor(tensor: Any, torch: Any) -> Array:
    if tensor.dtype == torch.bfloat16:
        return _from_tensor(tensor.detach().view(torch.int16), torch).view(numpy_dtype("bf16"))
    return np.asarray(tensor.numpy(force=True))


def _from_frame(frame: Any) -> Array:
    """Taken whole, a frame of mixed or nullable types would give Python objects."""
    if len(set(frame.dtypes)) <= 1 and all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return np.asarray(frame)
    columns = [np.asarray(column) for _, column in frame.items()]
    for label, dtype, column in zip(frame.columns, frame.dtypes, columns):
        if column.dtype.kind not in "biufc":
            raise TypeError(f"an operand must hold numbers, but its column {label!r} is {dtype} and has other values")
    return np.array(columns).T


def to_array(value: Any) -> Array:
    """With no copy where the value's own memory will do."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, (list, tuple)) and value and not isinstance(value[0], numbers.Number):
        return np.array([to_array(item) for item in value])
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_tensor(value, torch)
    if (pandas := sys.modules.get("pandas")) and isinstance(value, pandas.DataFrame):
        return _from_frame(value)
    if isinstance(value, np.ndarray) and np.ma.isMaskedArray(value) and np.ma.getmask(value).any():
        raise ValueError("an operand has masked values; choose what stands for them with its filled(), as in filled(0)")
    if hasattr(type(value), "toarray"):
        raise TypeError(f"an operand is a sparse {type(value).__name__}; pass its toarray()")
    return np.asarray(value)
