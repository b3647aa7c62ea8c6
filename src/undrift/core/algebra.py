"""Vectors and wxyz quaternions as tuples, which compiled loops keep in registers."""

import math

from numba import njit

from undrift.core.arrays import Floats

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


@njit(cache=True)
def vector(x: Floats, at: int) -> Vector:
    return x[at], x[at + 1], x[at + 2]


@njit(cache=True)
def quaternion(x: Floats, at: int) -> Quaternion:
    return x[at], x[at + 1], x[at + 2], x[at + 3]


@njit(cache=True)
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@njit(cache=True)
def add(a: Vector, k: float, b: Vector) -> Vector:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@njit(cache=True)
def scaled(k: float, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@njit(cache=True)
def exp(a: Vector) -> Quaternion:
    square = a[0] * a[0] + a[1] * a[1] + a[2] * a[2]
    if square < 1e-3:  # the series is exact to rounding here, and several times quicker
        w = 1 - square * (1 / 8 - square * (1 / 384 - square / 46080))
        k = 0.5 - square * (1 / 48 - square * (1 / 3840 - square / 645120))
    else:
        angle = math.sqrt(square)
        w, k = math.cos(angle / 2), math.sin(angle / 2) / angle
    return w, k * a[0], k * a[1], k * a[2]


@njit(cache=True)
def product(p: Quaternion, q: Quaternion) -> Quaternion:
    v = add(add(cross(p[1:], q[1:]), p[0], q[1:]), q[0], p[1:])
    return p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3], v[0], v[1], v[2]


@njit(cache=True)
def rotate(q: Quaternion, a: Vector) -> Vector:
    twice = scaled(2, cross(q[1:], a))
    return add(add(a, q[0], twice), 1, cross(q[1:], twice))


@njit(cache=True)
def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@njit(cache=True)
def log(q: Quaternion) -> Vector:
    size = math.sqrt(q[1] * q[1] + q[2] * q[2] + q[3] * q[3]) + 1e-300
    return scaled(math.copysign(2, q[0]) * math.atan2(size, abs(q[0])) / size, q[1:])
