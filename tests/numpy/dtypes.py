"""The daemon's types in NumPy. bf16, which NumPy lacks, is held as float32 values that it can represent."""

from typing import NamedTuple

import numpy as np

COMPUTABLE = {
    "f16": "float16",
    "bf16": "float32",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
}
ONLY_IN_NPY = ["bool", "int16", "uint8", "uint16", "uint32", "uint64"]


class Array(NamedTuple):
    dtype: str
    values: np.ndarray


def numpy_type(dtype):
    return np.dtype(COMPUTABLE.get(dtype, dtype))


def is_integer(dtype):
    return numpy_type(dtype).kind in "biu"


def is_complex(dtype):
    return numpy_type(dtype).kind == "c"


def accumulator(dtype):
    return {"f16": "f32", "bf16": "f32", "i8": "i32"}.get(dtype, dtype)


def roundoff(dtype):
    return 2.0**-8 if dtype == "bf16" else float(np.finfo(numpy_type(dtype)).eps) / 2


def convert(values, dtype):
    if dtype == "bf16":
        fraction, exponent = np.frexp(values.astype(np.float64))
        values = np.ldexp(np.rint(fraction * 256), exponent - 8)
    return np.asarray(values).astype(numpy_type(dtype))


def promote(first, second):
    if first == second and first in COMPUTABLE:
        return first
    promoted = np.result_type(numpy_type(first), numpy_type(second))
    if is_integer(first) and is_integer(second):
        return "i32" if promoted == np.int32 else "i64"
    return next(name for name in COMPUTABLE if name != "bf16" and numpy_type(name) == promoted)


def to_storage(array):
    """The array whose bytes go on the wire."""
    if array.dtype != "bf16":
        return array.values
    return np.asarray(array.values.view(np.uint32) >> np.uint32(16)).astype(np.uint16).view("V2")


def from_bytes(data, dtype, shape):
    if dtype == "bf16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, numpy_type(dtype)).reshape(shape)
