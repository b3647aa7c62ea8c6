"""Train the bias predictor: the recursive Seq2Seq LSTM, or a plain LSTM of the same size."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from undrift.chain.predictors import run_free
from undrift.core.arrays import Floats
from undrift.core.model.predictors import FRAME, BiasPredictor, Decoder
from undrift.core.series import MAD_TO_SIGMA
from undrift.learn.labels import Examples, Windows, scaling, span_means
from undrift.learn.loop import Task, Trainer, one_cycle
from undrift.learn.model import Lstm, Weights, rounded, to_layer

RECIPES = ("seq2seq", "free-running", "lstm")
"""The second is the first with no teacher forcing."""

HIDDEN, PLAIN_HIDDEN = 20, 35  # which give the two as many weights, within 2%
STEPS, PEAK_RATE = 250, 1e-2
STOPS = (0.15, 0.4, 1.0)  # shares of those steps, of which the flights left out choose one
LENGTH, BURN_IN, STREAMS = 60, 10, 32  # frames, frames, windows
SPANS = (5, 20)  # frames over which errors are averaged: what lasts is what moves a position
FORCED = 0.6  # the share of training over which teacher forcing falls from always to never
BOUND = 5.0  # sigmas of the labels' means over the first span
WALK_SPAN = 4.0  # s


class Bias(Task):
    weight_decay = 0.5

    def __init__(self, examples: list[Examples], recipe: str, seed: int) -> None:
        x, y = np.vstack([e.x for e in examples]), np.vstack([e.y for e in examples])
        super().__init__(x, y, recipe)
        self._recipe, self._windows = recipe, Windows(examples, LENGTH)
        self._inputs = scaling(examples, x.reshape(-1, x.shape[2]))
        means = span_means(y, SPANS[0])
        self._bound = BOUND * np.maximum(MAD_TO_SIGMA * np.nanmedian(np.abs(means), axis=0), 1e-6)
        self._x, self._y = self._inputs.normalise(x), y / self._bound
        self._last = np.vstack([np.full((SPANS[0], 6), np.nan), (means / self._bound).clip(-1, 1)])
        rng = np.random.default_rng([seed, 2])
        if recipe == "lstm":
            self.encoder = Lstm(x.shape[2], PLAIN_HIDDEN, 6, rng)
        else:
            self.encoder, self.norm = Lstm(x.shape[2], HIDDEN, 0, rng), nn.LayerNorm(HIDDEN)
            self.decoder = Lstm(HIDDEN + 6, HIDDEN, 12, rng)

    def forward(self, x: Tensor, forced: Tensor) -> Tensor:
        """`forced` has the true biases before each frame, and NaN where its own are to be used."""
        encoded = self.encoder(x)[0][:, FRAME - 1 :: FRAME]
        if self._recipe == "lstm":
            return torch.tanh(encoded)
        h = c = x.new_zeros(len(x), HIDDEN)
        found = [x.new_zeros(len(x), 6)]
        for context, true in zip(self.norm(encoded).unbind(1), forced.unbind(1), strict=True):
            last = torch.where(true.isnan(), found[-1], true)
            h, c = self.decoder.step(torch.cat([context, last], 1), h, c)
            target, share = self.decoder.head(h).chunk(2, 1)
            found.append(torch.lerp(last, torch.tanh(target), torch.sigmoid(share)))
        return torch.stack(found[1:], 1)

    def rate(self, step: int) -> float:
        return one_cycle(step / STEPS, PEAK_RATE / 25, PEAK_RATE, 0.0, 0.3)

    def losses(self, step: int, rng: np.random.Generator) -> Iterator[Tensor]:
        rows = self._windows.draw(STREAMS, rng)[0]
        chance = (1 - step / STEPS / FORCED) * (self._recipe == "seq2seq")
        forced = np.where(rng.random((*rows.shape, 1)) < chance, self._last[rows], np.nan)
        x, true = self.tensor(self._x[rows]).flatten(1, 2), self.tensor(self._y[rows])
        errors = ((self(x, self.tensor(forced)) - true.nan_to_num()) * true.isfinite())[:, BURN_IN:]
        means = [BOUND * nn.functional.avg_pool1d(errors.mT, n, max(n // 4, 1)) for n in SPANS]
        yield torch.stack([nn.functional.huber_loss(m, 0 * m.detach()) for m in means]).sum()

    def predictor(self, weights: Weights, step_s: float) -> BiasPredictor:
        """Its `walk` is yet to be measured."""
        decoder, last = None, "encoder"
        if self._recipe != "lstm":
            gain, shift = rounded(weights["norm.weight"]), rounded(weights["norm.bias"])
            decoder = Decoder(gain=gain, shift=shift, layer=to_layer(weights, last := "decoder"))
        return BiasPredictor(
            step_s=step_s,
            inputs=self._inputs,
            encoder=to_layer(weights, "encoder"),
            decoder=decoder,
            head_weights=rounded(weights[f"{last}.head.weight"]),
            head_bias=rounded(weights[f"{last}.head.bias"]),
            bound=self._bound,
            walk=np.zeros(6),
        )


def train_bias(
    training: list[list[Examples]],
    held_out: list[list[Examples]],
    step_s: float,
    recipe: str,
    trainer: Trainer,
) -> list[BiasPredictor]:
    """One for each training set. The last has seen everything, and has nothing `held_out`."""
    tasks = [Bias(examples, recipe, trainer.seed) for examples in training]
    stops, found = sorted({math.ceil(share * STEPS) for share in STOPS}), []
    for weights in trainer.train("Training the bias predictor", tasks, stops):
        predictors = [task.predictor(w, step_s) for task, w in zip(tasks, weights, strict=True)]
        gain, error = _shrinkage(_span_means(predictors, held_out))
        found.append((error, [p.but(bound=gain * p.bound) for p in predictors]))
    predictors = min(found, key=lambda each: each[0])[1]
    walk = _walk(_span_means(predictors, held_out), FRAME * step_s)
    return [p.but(walk=walk) for p in predictors]


def _span_means(predictors: list[BiasPredictor], held_out: list[list[Examples]]) -> list[Floats]:
    """For each flight that is held out, (2, frames, 6) its labels and the free run's output."""
    n = _frames_in_span(FRAME * predictors[0].step_s)
    return [
        np.array([span_means(y, n) for y in (e.y, run_free(p, np.vstack(list(e.x))) + 0 * e.y)])
        for p, each in zip(predictors, held_out, strict=False)
        for e in each
    ]


def _frames_in_span(frame_s: float) -> int:
    return max(round(WALK_SPAN / frame_s), 1)


def _shrinkage(means: list[Floats]) -> tuple[Floats, float]:
    """The share of each output that holds on other flights, and the mean share of the labels'
    variance that is then left. A few flights are easily memorised."""
    true, predicted = np.nan_to_num(np.concatenate(means, axis=1))
    gain = np.clip(np.sum(true * predicted, 0) / (np.sum(predicted**2, 0) + 1e-30), 0, 1)
    left = np.sum((true - gain * predicted) ** 2, 0) / (np.sum(true**2, 0) + 1e-30)
    return gain, float(left.mean())


def _walk(means: list[Floats], frame_s: float) -> Floats:
    """From how much more the errors differ three spans apart than one, which noise does not."""
    n, errors = _frames_in_span(frame_s), [true - predicted for true, predicted in means]
    near, far = (
        np.nanmedian(np.abs(np.vstack([m[lag:] - m[:-lag] for m in errors])), axis=0) ** 2
        for lag in (n, 3 * n)
    )
    return MAD_TO_SIGMA * np.sqrt(np.maximum(np.nan_to_num(far - near), 0) / (2 * n * frame_s))
