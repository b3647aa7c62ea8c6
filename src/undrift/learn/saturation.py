"""Train the saturation network on a foot's logs, which need no reference.

Strides that are clipped lower on purpose are labelled by their own readings. At the true limit, the
evidence is stance to stance: the mean force over each stride is gravity, and the same in all.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from undrift.chain.networks.saturation_network import OPEN, OPENS
from undrift.core.arrays import Floats, Ints
from undrift.core.earth import STANDARD_GRAVITY
from undrift.core.logs import times_on
from undrift.core.model.network import Inputs, Network
from undrift.core.recording.recording import Recording
from undrift.core.series import nearest
from undrift.learn.loop import Task, one_cycle
from undrift.learn.model import Lstm, Weights, to_network
from undrift.navigation.foot.stance import Stance

WINDOW_S, BURN_IN_S, STREAMS = 3.84, 0.2, 12
PEAK_RATE = 1e-2
LOWERED = (0.35, 0.75)  # of the range: where strides are clipped on purpose
LOWERED_SIGMA = 0.005  # of the range: the RMS error in those that weighs as one stride's
ROUNDING_S = 0.025  # over which they are then averaged: a real limit is soft, and then filtered
ANGLE_S = 0.075  # over which their errors are averaged, since only the angle matters
LARGEST_FORCE, FORCE_SCALE = 80.0, 25.0  # m/s²
STANCE_SIGMA, TILT_SIGMA = 0.03, 0.005  # m/s and rad that a stride leaves with no clipping
FOOTPRINT_SIGMA, FOOTPRINT_S = 0.03, 0.15  # m of a known position; s by which it may miss a stance


@dataclass(frozen=True, eq=False)
class Strides:
    """One log of a foot."""

    t: Floats
    samples: Floats
    """Raw, less the gyro's bias."""
    stances: Ints
    """The stillest sample of each."""
    sigma: Floats
    """(stances,) m/s at which the foot may be moving then."""
    places: np.ndarray
    """(stances,) east and north as a complex number, or NaN, from any reference."""

    @classmethod
    def of(cls, recording: Recording, gyro_bias: Floats) -> "Strides":
        log, stance = recording.imu, Stance(recording.imu)
        first, stillest, last = stance.footfalls.T
        places = np.full(len(first), np.nan, complex)
        reference = recording.reference or recording.partial_reference
        if reference and reference.holds != "attitudes":
            t = times_on(log, reference)
            k = nearest(t, log.t[stillest])
            known = (t[k] > log.t[first] - FOOTPRINT_S) & (t[k] < log.t[last] + FOOTPRINT_S)
            places[known] = reference.position[k[known], :2] @ [1, 1j]
        samples = log.samples - np.pad(gyro_bias, (0, 3))
        return cls(log.t, samples, stillest, stance.sigma[stillest], places)


class Saturation(Task):
    weight_decay, averaging = 0.3, 0.98

    def __init__(
        self, logs: list[Strides], limit: float, hidden: int, steps: int, seed: int
    ) -> None:
        super().__init__(*(x for log in logs for x in vars(log).values()), limit, hidden, steps)
        self._limit, self._steps = limit, steps
        rates = [1 / np.median(np.diff(log.t)) for log in logs]
        self._length, self._burn_in = (round(s * max(rates)) for s in (WINDOW_S, BURN_IN_S))
        self._rounding, self._angle = (int(s * max(rates)) | 1 for s in (ROUNDING_S, ANGLE_S))
        high = np.array([limit] * 3 + [LARGEST_FORCE] * 3 + [3])
        self._inputs = Inputs(
            rates=(min(rates), max(rates)),
            lags=np.zeros(0),
            low=np.append(-high[:6], 0),
            high=high,
            centre=np.zeros(7),
            scale=np.array([limit / 2] * 3 + [FORCE_SCALE] * 3 + [1]),
        )
        self._windows, weights = [], []
        for log in logs:
            clipped = np.cumsum(np.abs(log.samples[:, :3]).max(axis=1) > OPENS * limit)
            for i, first in enumerate(log.stances - self._burn_in):
                stop = first + self._length
                if first >= 0 and stop < len(log.t):
                    self._windows.append((log, first, i, np.searchsorted(log.stances, stop)))
                    share = (clipped[stop] - clipped[first]) / self._length
                    weights.append(0.004 + min(share, 0.1))  # mostly those that clip
        self._chances = np.divide(weights, sum(weights))
        self.lstm = Lstm(7, hidden, 6, np.random.default_rng([seed, 2]))

    def rate(self, step: int) -> float:
        return one_cycle(step / self._steps, PEAK_RATE / 25, PEAK_RATE, 0.0, 0.1)

    def forward(self, x: Tensor, limit: Tensor) -> Tensor:
        """The rates after the chain's `restore`, if the range is `limit`."""
        rates = x[..., :3]
        share = ((rates.abs() / limit - OPENS) / (OPEN - OPENS)).clamp(0, 1)
        force = x[..., 3:].clamp(-LARGEST_FORCE, LARGEST_FORCE) / FORCE_SCALE
        out = self.lstm(torch.cat([2 * rates / limit, force, share.sum(-1, keepdim=True)], -1))[0]
        return rates + torch.tanh(out[..., :3]) * limit * share * rates.sign()

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        drawn = [self._windows[k] for k in rng.choice(len(self._windows), STREAMS, p=self._chances)]
        # Each window's last stance is repeated, which gives strides of no length.
        most = max(max(stop - i for *_, i, stop in drawn), 3)
        columns = []
        for log, first, i, stop in drawn:
            rows, k = slice(first, first + self._length), np.arange(i, i + most).clip(max=stop - 1)
            at = log.stances[k] - first, log.sigma[k], log.places[k]
            columns.append((log.t[rows] - log.t[first], log.samples[rows], *at))
        t, samples, stances, sigma, places = map(np.stack, zip(*columns, strict=True))
        x = self.tensor(samples)
        shares = np.append(np.ones(STREAMS), rng.uniform(*LOWERED, STREAMS))
        limits = self.tensor(self._limit * shares[:, None, None])
        rates, lower = x[..., :3], limits[STREAMS:]
        clipped = torch.cat([_averaged(rates.clamp(-lower, lower), self._rounding), x[..., 3:]], -1)
        restored, lowered = self(torch.cat([x, clipped]), limits).chunk(2)

        # Where the reading is itself clipped, the truth is only known to be beyond it.
        error = (lowered - _averaged(rates, self._rounding)) / self._limit
        unknown = (rates.abs() > OPEN * self._limit) & (error * rates > 0)
        error = _averaged(error * ~unknown, self._angle)
        stops = self.tensor(stances).long()
        residuals = stride_residuals(
            self.tensor(t), restored, x[..., 3:], stops, self.tensor(sigma), places
        )
        yield (
            torch.log1p(residuals**2 / 4).sum() / STREAMS + (error / LOWERED_SIGMA).square().mean()
        )

    def network(self, weights: Weights) -> Network:
        return to_network(weights, self._inputs, np.repeat([self._limit, 0], 3))


def stride_residuals(
    t: Tensor, rates: Tensor, force: Tensor, stances: Tensor, sigma: Tensor, places: np.ndarray
) -> Tensor:
    """In sigmas, for windows side by side: of gravity's norm in each stride, and of its direction
    from one to the next; and between known `places`, of each stride's length and heading."""
    dt = t.diff(dim=1, prepend=t[:, :1])[..., None]
    force = _rotated(_integrated((rates + rates.roll(1, 1)) / 2 * dt), force)
    velocity = ((force + force.roll(1, 1)) / 2 * dt).cumsum(1)
    position = ((velocity + velocity.roll(1, 1)) / 2 * dt).cumsum(1)
    v, p = (x.gather(1, stances[..., None].expand(-1, -1, 3)) for x in (velocity, position))
    seconds = t.gather(1, stances).diff(dim=1)
    real = seconds > 0
    gained = v.diff(dim=1) + ~real[..., None]
    size = gained.norm(dim=-1)
    up, stillness = gained / size[..., None], _joint(sigma, STANCE_SIGMA)
    tilt = up.diff(dim=1).norm(dim=-1) / _joint(stillness / size.detach(), TILT_SIGMA)
    found = [((size - STANDARD_GRAVITY * seconds) / stillness)[real], tilt[real[:, 1:]]]

    stride = p.diff(dim=1) - (v[:, 1:] + v[:, :-1]) / 2 * seconds[..., None]
    stride = stride - (stride * up).sum(-1, keepdim=True) * up
    true = torch.tensor(np.diff(places), dtype=torch.complex64, device=t.device)
    known = true.abs() > FOOTPRINT_SIGMA
    found.append((stride[known].norm(dim=-1) - true[known].abs()) / (np.sqrt(2) * FOOTPRINT_SIGMA))
    pairs = (known[:, :, None] & known[:, None]).triu(1).nonzero().T
    a, b = (pairs[0], pairs[1]), (pairs[0], pairs[2])
    sine = (torch.linalg.cross(stride[a], stride[b]) * up[a]).sum(-1)
    turn = torch.complex((stride[a] * stride[b]).sum(-1), sine) * true[a] / true[b]
    found.append(turn.angle() / FOOTPRINT_SIGMA / torch.hypot(1 / true[a].abs(), 1 / true[b].abs()))
    return torch.cat(found)


def _averaged(x: Tensor, samples: int) -> Tensor:
    """Over an odd number of them, about each."""
    return torch.nn.functional.avg_pool1d(x.mT, samples, 1, samples // 2).mT


def _joint(sigma: Tensor, least: float) -> Tensor:
    """Of the difference between neighbours."""
    return (sigma[:, 1:] ** 2 + sigma[:, :-1] ** 2 + least**2).sqrt()


def _integrated(turns: Tensor) -> tuple[Tensor, Tensor]:
    """The running product of rotation vectors, as a quaternion's scalar and vector. It is a
    parallel scan over pairs of complex numbers, so that the gradient needs few steps."""
    angle = turns.norm(dim=-1) + 1e-9
    x, y, z = (turns * (torch.sin(angle / 2) / angle)[..., None]).unbind(-1)
    a, b, n = torch.complex(torch.cos(angle / 2), x), torch.complex(y, z), 1
    while n < turns.shape[1]:
        a, b, n = (
            torch.cat([a[:, :n], a[:, :-n] * a[:, n:] - b[:, :-n] * b[:, n:].conj()], 1),
            torch.cat([b[:, :n], a[:, :-n] * b[:, n:] + b[:, :-n] * a[:, n:].conj()], 1),
            2 * n,
        )
    return a.real[..., None], torch.stack([a.imag, b.real, b.imag], -1)


def _rotated(q: tuple[Tensor, Tensor], x: Tensor) -> Tensor:
    twice = 2 * torch.linalg.cross(q[1], x)
    return x + q[0] * twice + torch.linalg.cross(q[1], twice)
