"""Arrays to and from .npy streams, without copying their data."""

from __future__ import annotations

import contextlib
import io
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

Array = NDArray[Any]


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def encode(array: Array) -> list[memoryview]:
    """A header and the data. Only an array that is in neither C nor Fortran order is copied."""
    if array.dtype.kind not in "biufcV" or array.dtype.names:
        raise TypeError(f"an operand must hold numbers, not {array.dtype}")
    in_fortran_order = array.flags.f_contiguous and not array.flags.c_contiguous
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, {"descr": array.dtype.str, "fortran_order": in_fortran_order, "shape": array.shape}
    )
    return [header.getbuffer(), _bytes_of(np.ascontiguousarray(array.T if in_fortran_order else array))]


def decode(stream: io.BufferedIOBase) -> Array:
    """The next file of a reply, read straight into its array."""
    try:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
    except ValueError as error:
        raise ConnectionError(f"the reply is not a whole .npy file: {error}") from error
    if dtype.hasobject:
        raise ConnectionError("the reply does not hold numbers")
    array = np.empty(shape, dtype)
    if array.size and stream.readinto(_bytes_of(array)) != array.nbytes:
        raise ConnectionError("the reply ended early")
    if dtype.kind == "V":
        with contextlib.suppress(ImportError):
            import ml_dtypes

            array = array.view(ml_dtypes.bfloat16)
    return array
