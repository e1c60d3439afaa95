"""What lets SciPy take a stored matrix as a linear operator. SciPy itself is never imported."""

from __future__ import annotations

import abc

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Array


class Operator(abc.ABC):
    """The methods that scipy.sparse.linalg.aslinearoperator() looks for."""

    @abc.abstractmethod
    def __matmul__(self, other: ArrayLike) -> Array: ...

    @abc.abstractmethod
    def __rmatmul__(self, other: ArrayLike) -> Array: ...

    def matvec(self, x: ArrayLike) -> Array:
        """self @ x"""
        return self @ x

    def rmatvec(self, x: ArrayLike) -> Array:
        """The conjugate transpose of self, times x."""
        return self.__rmatmul__(np.asarray(x).conj().T).conj().T

    matmat = matvec
    rmatmat = rmatvec
