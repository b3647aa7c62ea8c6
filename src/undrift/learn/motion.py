"""Train the motion network, which gives the body's velocity and its sigmas.

A linear model holds what is plain: a lever arm, a multirotor's drag, and the axes along which a
car does not slip. The LSTM starts from that, and learns the rest and how far to trust it.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from undrift.calibrate.tracker.platform import regress
from undrift.chain.predictors import run_motion
from undrift.core.arrays import Floats
from undrift.core.model.network import VIBRATION
from undrift.core.model.predictors import VelocityModel
from undrift.learn.labels import Examples, Windows, scaling, span_means
from undrift.learn.loop import Task, Trainer, one_cycle
from undrift.learn.model import Lstm, Weights, to_network

LENGTH, BURN_IN, STREAMS = 100, 15, 24  # blocks, blocks, windows
PEAK_RATE = 1e-2
BOUND = 6.0  # sigmas of the linear model's error: the most that the LSTM may add
LOG_SIGMA = 5.0  # the largest, either way
LEAST_ERROR = 0.02  # m/s: no sigma is trained to be smaller
SIGMA_WEIGHT = 0.3  # in the loss, beside the velocity's
TURN_ON = np.repeat([0.003, 0.03], 3)  # rad/s and m/s² of false bias on each window
VIBRATION_SPREAD = 0.3  # of its log, between windows: payloads and propellers change it
PERSISTENCE_SPAN = 10.0  # s, as long as a usual blackout


class Motion(Task):
    weight_decay = 1.0

    def __init__(self, examples: list[Examples], hidden: int, steps: int, seed: int) -> None:
        x, y = np.vstack([e.x for e in examples]), np.vstack([e.y for e in examples])
        super().__init__(x, y, hidden, steps)
        known = np.isfinite(y[:, 0])
        self._steps, self._windows, self._x = steps, Windows(examples, LENGTH), x
        self._inputs = scaling(examples, x[known])
        self._centre, self._whiten = _whitening(self._inputs.normalise(x[known]))
        self._axes, self._gain, self._sigma = _linear_model(x[known], y[known])
        linear = x[:, :6] @ self._gain[:, :6].T + self._gain[:, 6]
        self._y = (y @ self._axes.T - linear) / self._sigma

        self.lstm = Lstm(x.shape[1], hidden, 6, np.random.default_rng([seed, 1]))
        start = np.arctanh(np.clip(np.log(self._sigma) / LOG_SIGMA, -0.9, 0.9))
        self.lstm.get_parameter("head.bias").data[3:] = self.tensor(start)
        # Each recording has its own wind and bias, which the network must not learn to recognise.
        self.offsets = nn.Parameter(torch.zeros(len(examples), 3))

    def rate(self, step: int) -> float:
        return one_cycle(step / self._steps, PEAK_RATE / 25, PEAK_RATE, 0.0, 0.3)

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        rows, which, begun = self._windows.draw(STREAMS, rng)
        x, y = self._x[rows], self._y[rows]
        x[..., :6] += rng.normal(0, TURN_ON, (STREAMS, 1, 6))
        x[..., VIBRATION] *= np.exp(rng.normal(0, VIBRATION_SPREAD, (STREAMS, 1)))
        y[begun > 0, :BURN_IN] = np.nan  # but from power-up, all of it counts
        known = self.tensor(np.isfinite(y) / max(np.isfinite(y).sum(), 1))
        whitened = (self._inputs.normalise(x) - self._centre) @ self._whiten
        out = torch.tanh(self.lstm(self.tensor(whitened))[0])
        errors = BOUND * out[..., :3] - self.tensor(np.nan_to_num(y))
        offsets = BOUND * (self.offsets - self.offsets.mean(0))[which, None]
        # The likelihood is Laplace's. It trains the sigmas alone, which must cover the offsets too.
        size = (errors.detach().abs() * self.tensor(self._sigma)).clamp(min=LEAST_ERROR)
        log_sigma = LOG_SIGMA * out[..., 3:]
        likelihood = np.sqrt(2) * size * torch.exp(-log_sigma) + log_sigma
        yield (((errors + offsets).abs() + SIGMA_WEIGHT * likelihood) * known).sum()

    def model(self, weights: Weights) -> VelocityModel:
        """With the whitening folded into the first layer. Its persistence is yet to be measured."""
        matrix, bias = "lstm.layers.0.weight_ih_l0", "lstm.layers.0.bias_ih_l0"
        first = weights[matrix].double() @ torch.tensor(self._whiten.T)
        folded = {matrix: first, bias: weights[bias] - first @ torch.tensor(self._centre)}
        bound = np.append(BOUND * self._sigma, [LOG_SIGMA] * 3)
        network = to_network(weights | folded, self._inputs, bound)
        return VelocityModel(
            network=network, axes=self._axes, gain=self._gain, persistence=np.ones(3)
        )


def train_motion(
    training: list[list[Examples]],
    held_out: list[list[Examples]],
    period: float,
    hidden: int,
    steps: int,
    trainer: Trainer,
) -> list[VelocityModel]:
    """A model for each training set. The last has seen everything, and has nothing `held_out`."""
    tasks = [Motion(examples, hidden, steps, trainer.seed) for examples in training]
    weights = trainer.trained("Training the motion network", tasks, steps)
    models = [task.model(w) for task, w in zip(tasks, weights, strict=True)]
    tests = [(model, e) for model, each in zip(models, held_out, strict=False) for e in each]
    persistence = _persistence(tests, period)
    return [model.but(persistence=persistence) for model in models]


def _linear_model(x: Floats, velocity: Floats) -> tuple[Floats, Floats, Floats]:
    """The principal axes of its errors, the (3, 7) gain along them, and the errors' sigmas."""
    gain, predicted = regress(x[:, :6], velocity)
    variances, axes = np.linalg.eigh(np.cov((velocity - predicted).T))
    return axes.T, axes.T @ gain, np.sqrt(variances + LEAST_ERROR**2)


def _persistence(held_out: list[tuple[VelocityModel, Examples]], period: float) -> Floats:
    """From how little the errors average out over a span."""
    n, means = max(round(PERSISTENCE_SPAN / period), 1), [np.ones((1, 3))]
    for model, examples in held_out:
        velocity, sigma = run_motion(model, examples.x)
        means.append(span_means((velocity - examples.y @ model.axes.T) / sigma, n))
    return np.maximum(np.nanmean(np.vstack(means) ** 2, axis=0) * n * period, period)


def _whitening(x: Floats) -> tuple[Floats, Floats]:
    """A robust centre, and the matrix that makes the usual spread about it round. Drag is small
    beside thrust, and is not along an axis of its own."""
    weights = np.ones(len(x))
    for _ in range(10):
        centre = np.average(x, 0, weights)
        spread = np.cov(x.T, aweights=weights) + 1e-4 * np.eye(x.shape[1])
        whiten = np.linalg.inv(np.linalg.cholesky(spread)).T
        weights = 1 / (2 + np.sum(((x - centre) @ whiten) ** 2, axis=1))
    return centre, whiten / 2
