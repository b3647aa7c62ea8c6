"""What landmarks say about the cameras that saw them.

A landmark is a bearing from one of its cameras and an inverse depth, so one that shows no
parallax is as easy to hold as any other. Each is fitted afresh to the cameras as they stand, and
then eliminated, which leaves a quadratic in the cameras alone. A camera's error is a rotation in
its own axes, and a shift in the world's.
"""

from typing import NamedTuple

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.compiled import compiled

CAUCHY = 2.5  # sigmas
GATE = 4.0  # sigmas
ENOUGH_PARALLAX = (
    3.0  # the scene's spread over a depth's own sigma, at which its parallax is enough
)

_GRAZING = 0.02  # a landmark with less depth, over that from its anchor, is behind the camera
_BEHIND = 1e4  # sigmas: what an observation behind the camera counts as
_WIDEST_PRIOR = 3.0  # 1/m


class Scene(NamedTuple):
    """The mean and spread of inverse depths, in 1/m. A landmark with little parallax is taken to
    be like the others; left free, its depth would soak up noise and make a still camera creep.
    One with enough is left free, or the spread would press on the scale."""

    inverse_depth: float
    spread: float


class Reprojection(NamedTuple):
    """The cost at an error e of the cameras is about `cost - g @ e + e @ H @ e / 2`."""

    H: Floats
    g: Floats
    cost: float
    residuals: Floats
    """(landmarks, cameras) in sigmas; NaN where there was nothing to compare."""
    inverse_depth: Floats
    """(landmarks, 2) each one's inverse depth, and the sigma that its parallax alone gives."""


@compiled(error_model="numpy")
def _residual(
    R: Floats, base: Floats, point: Floats, observation: Floats, sigma: float, out: Floats
) -> float:
    """`R` and `base` take the anchor's frame to this camera's. Fills `out`, (2, 7), with the
    residual in sigmas, and its Jacobians in the point and in the ray. Returns its square."""
    x = R[0, 0] * point[0] + R[0, 1] * point[1] + R[0, 2] + point[2] * base[0]
    y = R[1, 0] * point[0] + R[1, 1] * point[1] + R[1, 2] + point[2] * base[1]
    z = R[2, 0] * point[0] + R[2, 1] * point[1] + R[2, 2] + point[2] * base[2]
    if z < _GRAZING:
        out[:] = 0.0
        return _BEHIND**2
    k = 1 / (z * sigma)
    for i, u in enumerate((x / z, y / z)):
        out[i, 0] = (observation[i] - u) / sigma
        out[i, 1], out[i, 2] = k * (R[i, 0] - u * R[2, 0]), k * (R[i, 1] - u * R[2, 1])
        out[i, 3] = k * (base[i] - u * base[2])
        out[i, 4], out[i, 5], out[i, 6] = k * (i == 0), k * (i == 1), -k * u
    return float(out[0, 0] ** 2 + out[1, 0] ** 2)


@compiled(error_model="numpy")
def _loss(square: float) -> float:
    """Cauchy's, level beyond the gate."""
    return float(CAUCHY**2 / 2 * np.log1p(min(square, GATE**2) / CAUCHY**2))


@compiled(error_model="numpy")
def _weight(square: float, gated: bool) -> float:
    return 0.0 if gated and square > GATE**2 else 1 / (1 + square / CAUCHY**2)


@compiled(error_model="numpy")
def _normal_equations(
    R: Floats,
    base: Floats,
    point: Floats,
    observations: Floats,
    sigma: float,
    prior: Scene,
    gated: bool,
    out: Floats,
) -> float:
    """Fills `out`, (3, 4), with a landmark's normal equations, and returns its cost."""
    row, gradient = np.empty((2, 7)), (prior.inverse_depth - point[2]) / prior.spread
    out[:] = 0.0
    out[0, 0] = out[1, 1] = 1e-6
    out[2, 2], out[2, 3] = prior.spread**-2, gradient / prior.spread
    cost = gradient**2 / 2
    for c in range(len(observations)):
        if not np.isnan(observations[c, 0]):
            square = _residual(R[c], base[c], point, observations[c], sigma, row)
            cost, w = cost + _loss(square), _weight(square, gated)
            for i in range(3):
                for j in range(4):
                    k = (j + 1) % 4
                    out[i, j] += w * (row[0, 1 + i] * row[0, k] + row[1, 1 + i] * row[1, k])
    return float(cost)


@compiled(error_model="numpy")
def _whiten(normal: Floats, rows: Floats) -> tuple[float, float, float]:
    """Solves `L x = rows` in place, for the Cholesky factor L of a landmark's equations, and
    returns the step that solves those."""
    a = np.sqrt(normal[0, 0])
    b, c = normal[1, 0] / a, normal[2, 0] / a
    d = np.sqrt(max(normal[1, 1] - b * b, 1e-6))
    e = (normal[2, 1] - b * c) / d
    f = np.sqrt(max(normal[2, 2] - c * c - e * e, 1e-6))
    rows[:, -1] = normal[:, 3]
    for j in range(rows.shape[1]):
        rows[0, j] /= a
        rows[1, j] = (rows[1, j] - b * rows[0, j]) / d
        rows[2, j] = (rows[2, j] - c * rows[0, j] - e * rows[1, j]) / f
    z = rows[2, -1] / f
    y = (rows[1, -1] - e * z) / d
    return (rows[0, -1] - b * y - c * z) / a, y, z


@compiled(error_model="numpy")
def _two_view_depth(R: Floats, base: Floats, first: Floats, second: Floats) -> tuple[float, float]:
    """Two observations give an inverse depth as the second of these over the first."""
    information = weighted = 0.0
    for i in range(2):
        u = second[i]
        far = (R[i, 0] - u * R[2, 0]) * first[0] + (R[i, 1] - u * R[2, 1]) * first[1]
        shift = base[i] - u * base[2]
        information, weighted = (
            information + shift * shift,
            weighted - shift * (far + R[i, 2] - u * R[2, 2]),
        )
    return information, weighted


@compiled(error_model="numpy")
def _triangulate(
    R: Floats, base: Floats, observations: Floats, sigma: float, scene: Scene
) -> tuple[int, Floats, Scene, float]:
    """The anchor, the point, its prior, and the sigma that parallax gives. It starts from the best
    of three pairs of observations, so that one outlier cannot mislead it."""
    seen = np.flatnonzero(~np.isnan(observations[:, 0]))
    n, normal, scratch = len(seen), np.empty((3, 4)), np.empty((3, 1))
    least, anchor, best, point = np.inf, 0, np.zeros(3), np.zeros(3)
    pairs = np.array(((0, n - 1), (1, max(n - 2, 2) % n), (n - 1, (n - 1) // 2)))
    prior, depth_sigma = scene, 0.0
    for k in range(3):
        a, c = seen[pairs[k, 0]], seen[pairs[k, 1]]
        information, weighted = _two_view_depth(
            R[a, c], base[a, c], observations[a], observations[c]
        )
        if k == 0:
            depth_sigma = sigma * np.sqrt(2 / (information + 1e-18))
            freedom = 1 + (scene.spread / depth_sigma / ENOUGH_PARALLAX) ** 2
            prior = Scene(scene.inverse_depth, min(scene.spread * freedom, _WIDEST_PRIOR))
        weight = 2 * (sigma / prior.spread) ** 2
        point[:2] = observations[a]
        point[2] = max((weighted + weight * prior.inverse_depth) / (information + weight), 0.0)
        cost = _normal_equations(R[a], base[a], point, observations, sigma, prior, False, normal)
        if cost < least:
            least, anchor = cost, a
            best[:] = point
    for step in range(3):
        _normal_equations(
            R[anchor], base[anchor], best, observations, sigma, prior, step > 0, normal
        )
        x, y, z = _whiten(normal, scratch)
        best[0], best[1], best[2] = best[0] + x, best[1] + y, best[2] + z
    return anchor, best, prior, depth_sigma


@compiled(error_model="numpy")
def _eliminate(
    R_wc: Floats, R: Floats, base: Floats, observations: Floats, sigma: float, scene: Scene
) -> Reprojection:
    n = 6 * len(R_wc)
    H, g, cost = np.zeros((n, n)), np.zeros(n), 0.0
    shared, residuals = (
        np.zeros((3 * len(observations), n + 1)),
        np.full(observations.shape[:2], np.nan),
    )
    normal, row, J = np.empty((3, 4)), np.empty((2, 7)), np.empty((2, 6))
    inverse_depth = np.empty((len(observations), 2))
    for k in range(len(observations)):
        a, point, prior, inverse_depth[k, 1] = _triangulate(R, base, observations[k], sigma, scene)
        inverse_depth[k, 0] = point[2]
        cost += _normal_equations(R[a], base[a], point, observations[k], sigma, prior, True, normal)
        own = shared[3 * k : 3 * k + 3]
        for c in np.flatnonzero(~np.isnan(observations[k, :, 0])):
            square = _residual(R[a, c], base[a, c], point, observations[k, c], sigma, row)
            residuals[k, c], w = np.sqrt(square), _weight(square, True)
            u, v = (
                observations[k, c, 0] - sigma * row[0, 0],
                observations[k, c, 1] - sigma * row[1, 0],
            )
            J[0, 0], J[0, 1], J[0, 2] = u * v / sigma, -(1 + u * u) / sigma, v / sigma
            J[1, 0], J[1, 1], J[1, 2] = (1 + v * v) / sigma, -u * v / sigma, -u / sigma
            for i in range(2):
                for j in range(3):
                    along = row[i, 4 + i] * R_wc[c, j, i] + row[i, 6] * R_wc[c, j, 2]
                    J[i, 3 + j] = -point[2] * along
            for i in range(6):
                g[6 * c + i] += w * (J[0, i] * row[0, 0] + J[1, i] * row[1, 0])
                for j in range(6):
                    H[6 * c + i, 6 * c + j] += w * (J[0, i] * J[0, j] + J[1, i] * J[1, j])
                for j in range(3):
                    own[j, 6 * c + i] = w * (row[0, 1 + j] * J[0, i] + row[1, 1 + j] * J[1, i])
        # The prior is on the depth from the anchor as it moves, or it would pin the world.
        J[0, 0], J[0, 1], J[0, 2] = point[1], -point[0], 0.0
        J[0, 3:] = point[2] * R_wc[a, :, 2]
        J[0] *= point[2] / prior.spread
        for i in range(6):
            g[6 * a + i] += J[0, i] * (prior.inverse_depth - point[2]) / prior.spread
            own[2, 6 * a + i] += J[0, i] / prior.spread
            for j in range(6):
                H[6 * a + i, 6 * a + j] += J[0, i] * J[0, j]
        _whiten(normal, own)
    taken = shared.T @ shared
    return Reprojection(H - taken[:n, :n], g - taken[:n, n], cost, residuals, inverse_depth)


def reproject(
    R_wc: Floats, p_wc: Floats, observations: Floats, sigma: float, scene: Scene
) -> Reprojection:
    """`observations` is (landmarks, cameras, 2), NaN where there is none, and has two or more of
    each landmark. `sigma` is that of one, on the plane z = 1."""
    R = R_wc.mT[None] @ R_wc[:, None]
    base = np.einsum("cji,acj->aci", R_wc, p_wc[:, None] - p_wc)
    R_wc, R, base = map(np.ascontiguousarray, (R_wc, R, base))
    return _eliminate(R_wc, R, base, observations, sigma, scene)
