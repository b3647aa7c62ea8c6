"""Linear algebra for small matrices, inside compiled loops."""

import math

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.compiled import compiled, kernel


@compiled(error_model="numpy", fastmath=True)
def multiply(a: Floats, b: Floats) -> Floats:
    """Quicker than BLAS where `a` is small and mostly zeros, as Jacobians are."""
    out = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            if factor != 0.0:
                for j in range(b.shape[1]):
                    out[i, j] += factor * b[k, j]
    return out


@compiled(error_model="numpy", fastmath=True)
def add_product(a: Floats, b: Floats, out: Floats) -> None:
    """Adds `a @ b.T`, which must be symmetric, to the top left of `out`."""
    for i in range(len(a)):
        for j in range(i + 1):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[j, i] = out[i, j] = out[i, j] + total


@compiled(error_model="numpy")
def cholesky(matrix: Floats) -> Floats:
    """It passes over a direction with no variance, where LAPACK's would raise."""
    n = len(matrix)
    lower = np.zeros((n, n))
    for j in range(n):
        for i in range(j, n):
            left = matrix[i, j]
            for k in range(j):
                left -= lower[i, k] * lower[j, k]
            if i > j:
                lower[i, j] = left / lower[j, j]
            else:
                lower[j, j] = math.sqrt(max(left, 1e-14 * matrix[j, j], 1e-30))
    return lower


@compiled(error_model="numpy", fastmath=True)
def solve_lower(lower: Floats, rows: Floats) -> None:
    """In place."""
    for i in range(len(lower)):
        for k in range(i):
            factor = lower[i, k]
            for j in range(rows.shape[1]):
                rows[i, j] -= factor * rows[k, j]
        factor = 1 / lower[i, i]
        for j in range(rows.shape[1]):
            rows[i, j] *= factor


@kernel
def scale_error(P: Floats, j: int, factor: float) -> None:
    for i in range(len(P)):
        P[i, j] *= factor
        P[j, i] *= factor
