"""Vectors and wxyz quaternions as tuples, which compiled loops keep in registers."""

import math

from undrift.core.arrays import Floats
from undrift.core.compiled import kernel, subroutine

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


@kernel
def vector(x: Floats, at: int) -> Vector:
    return x[at], x[at + 1], x[at + 2]


@kernel
def quaternion(x: Floats, at: int) -> Quaternion:
    return x[at], x[at + 1], x[at + 2], x[at + 3]


@kernel
def store(x: Floats, at: int, values: tuple[float, ...]) -> None:
    for j in range(len(values)):
        x[at + j] = values[j]


@kernel
def basis(i: int) -> Vector:
    return 1.0 if i == 0 else 0.0, 1.0 if i == 1 else 0.0, 1.0 if i == 2 else 0.0


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Vector) -> Vector:
    return scaled(1 / norm(a), a)


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def add(a: Vector, k: float, b: Vector) -> Vector:
    return a[0] + k * b[0], a[1] + k * b[1], a[2] + k * b[2]


@kernel
def scaled(k: float, a: Vector) -> Vector:
    return k * a[0], k * a[1], k * a[2]


@subroutine
def half_angle(square: float) -> tuple[float, float]:
    """cos(θ/2) and sin(θ/2) / θ, given θ²."""
    halvings, reduced, k = 0, square, 0.5
    while reduced > 4 and halvings < 64:
        halvings, reduced, k = halvings + 1, reduced / 4, k / 2
    w = sinc = 1.0
    for n in range(18, 0, -2):
        w = 1 - w * reduced / (4 * n * (n - 1))
        sinc = 1 - sinc * reduced / (4 * n * (n + 1))
    k *= sinc
    for _ in range(halvings):
        w, k = w * w - k * k * square, 2 * w * k
    return w, k


@kernel
def exp(a: Vector) -> Quaternion:
    """By series that are exact to rounding: quicker than sin and cos, and 4 KB less firmware."""
    x = dot(a, a)
    if x < 1e-2:
        w = 1 - x * (1 / 8 - x * (1 / 384 - x * (1 / 46080 - x * (1 / 10321920))))
        k = 0.5 - x * (1 / 48 - x * (1 / 3840 - x * (1 / 645120 - x * (1 / 185794560))))
    else:
        w, k = half_angle(x)
    return w, k * a[0], k * a[1], k * a[2]


@kernel
def product(p: Quaternion, q: Quaternion) -> Quaternion:
    v = add(add(cross(p[1:], q[1:]), p[0], q[1:]), q[0], p[1:])
    return p[0] * q[0] - p[1] * q[1] - p[2] * q[2] - p[3] * q[3], v[0], v[1], v[2]


@kernel
def rotate(q: Quaternion, a: Vector) -> Vector:
    twice = scaled(2, cross(q[1:], a))
    return add(add(a, q[0], twice), 1, cross(q[1:], twice))


@kernel
def inverse(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@kernel
def normalised(q: Quaternion) -> Quaternion:
    k = 1 / math.sqrt(q[0] * q[0] + dot(q[1:], q[1:]))
    return k * q[0], k * q[1], k * q[2], k * q[3]


@kernel
def matrix(q: Quaternion) -> tuple[Vector, Vector, Vector]:
    """The rows of a unit quaternion's rotation matrix."""
    w, x, y, z = q
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


@kernel
def log(q: Quaternion) -> Vector:
    size = math.sqrt(q[1] * q[1] + q[2] * q[2] + q[3] * q[3]) + 1e-300
    return scaled(math.copysign(2, q[0]) * math.atan2(size, abs(q[0])) / size, q[1:])
