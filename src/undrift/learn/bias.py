"""Train the bias predictor: the recursive Seq2Seq LSTM, or a plain LSTM of the same size."""

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.model.predictors import FRAME, BiasPredictor, Decoder
from undrift.learn.flights import Flight, scaling, span_means, windows
from undrift.learn.loop import minimise, pooled, seeded
from undrift.learn.model import rounded, to_layer

RECIPES = ("seq2seq", "free-running", "lstm")
"""The second is the first with no teacher forcing."""

HIDDEN, PLAIN_HIDDEN = 20, 35  # which give the two as many weights, within 2%
STEPS, DECAY = 250, 0.5
LENGTH, BURN_IN, STREAMS = 60, 10, 32  # frames, frames, windows
SPANS = (5, 20)  # frames
FORCED = 0.6  # the share of training over which teacher forcing falls from always to never
BOUND = 5.0  # sigmas of the labels' means over the first span


class _Plain(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(features, PLAIN_HIDDEN, batch_first=True)
        self.head = nn.Linear(PLAIN_HIDDEN, 6)

    def forward(self, x: Tensor, taught: Tensor) -> Tensor:
        return torch.tanh(self.head(self.encoder(x)[0][:, FRAME - 1 :: FRAME]))


class _Seq2Seq(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(features, HIDDEN, batch_first=True)
        self.norm = nn.LayerNorm(HIDDEN)
        self.decoder = nn.LSTMCell(HIDDEN + 6, HIDDEN)
        self.head = nn.Linear(HIDDEN, 12)

    def forward(self, x: Tensor, taught: Tensor) -> Tensor:
        """`taught` has the true biases before each frame, and NaN where its own are to be used."""
        contexts = self.norm(self.encoder(x)[0][:, FRAME - 1 :: FRAME])
        state, found = None, [x.new_zeros(len(x), 6)]
        for context, true in zip(contexts.unbind(1), taught.unbind(1), strict=True):
            last = torch.where(true.isnan(), found[-1], true)
            state = self.decoder(torch.cat([context, last], 1), state)
            target, share = self.head(state[0]).chunk(2, 1)
            found.append(last + torch.sigmoid(share) * (torch.tanh(target) - last))
        return torch.stack(found[1:], 1)


def train_bias(
    flights: list[Flight], step_s: float, recipe: str, seed: int, device: torch.device
) -> BiasPredictor:
    """Its `walk` is left at zero, for held-out flights to give."""
    rng = np.random.default_rng([seed, 2])
    x, y = np.vstack([f.steps for f in flights]), np.vstack([f.biases for f in flights])
    inputs = scaling(flights, x.reshape(-1, x.shape[2]))
    means = span_means(y, SPANS[0])
    bound = BOUND * np.maximum(1.48 * np.nanmedian(np.abs(means), axis=0), 1e-6)
    before = np.vstack([np.full((SPANS[0], 6), np.nan), np.clip(means / bound, -1, 1)])
    with seeded(rng):
        model = (_Plain if recipe == "lstm" else _Seq2Seq)(x.shape[2]).to(device)
    nn.init.zeros_(model.head.weight)
    nn.init.zeros_(model.head.bias)

    def loss(done: float) -> Tensor:
        rows, _ = windows([len(f.biases) for f in flights], LENGTH, STREAMS, rng)
        forced = rng.random((*rows.shape, 1)) < (1 - done / FORCED) * (recipe == "seq2seq")
        signals, taught, true = (
            torch.tensor(a, dtype=torch.float32, device=device)
            for a in (
                inputs.normalise(x[rows]),
                np.where(forced, before[rows], np.nan),
                y[rows] / bound,
            )
        )
        errors = (model(signals.flatten(1, 2), taught) - true.nan_to_num()) * true.isfinite()
        means = [BOUND * pooled(errors[:, BURN_IN:], n) for n in SPANS]
        return torch.stack([nn.functional.huber_loss(m, 0 * m.detach()) for m in means]).sum()

    minimise(loss, model.parameters(), STEPS, DECAY)
    weights, decoder = model.state_dict(), None
    if recipe != "lstm":
        gain, shift = rounded(weights["norm.weight"]), rounded(weights["norm.bias"])
        decoder = Decoder(gain=gain, shift=shift, layer=to_layer(weights, "decoder.{}"))
    return BiasPredictor(
        step_s=step_s,
        inputs=inputs,
        encoder=to_layer(weights, "encoder.{}_l0"),
        decoder=decoder,
        head_weights=rounded(weights["head.weight"]),
        head_bias=rounded(weights["head.bias"]),
        bound=bound,
        walk=np.zeros(6),
    )
