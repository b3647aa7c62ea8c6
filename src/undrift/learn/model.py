"""The one LSTM in PyTorch, and its conversion to plain arrays."""

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.arrays import Floats
from undrift.core.model.network import Inputs, Layer, Network

Weights = dict[str, Tensor]

LONGEST_MEMORY = 3.0
"""The largest initial bias of a forget gate, at which a cell remembers for twenty steps."""


class Lstm(nn.Module):
    """Stacked layers and a linear head, which gives zero until it is trained.

    All that is random comes from the `rng` that is passed, so that training is repeatable.
    """

    def __init__(
        self, features: int, hidden: int, outputs: int, rng: np.random.Generator, layers: int = 1
    ) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            widths = [features, *[hidden] * (layers - 1)]
            self.layers = nn.ModuleList(nn.LSTM(n, hidden, batch_first=True) for n in widths)
            self.head = nn.Linear(hidden, outputs) if outputs else nn.Identity()
        with torch.no_grad():
            for weights in self.head.parameters():
                weights.zero_()
            forget = torch.linspace(0, LONGEST_MEMORY, hidden)
            for layer in self.layers:
                layer.get_parameter("bias_ih_l0")[: 2 * hidden] = torch.cat([-forget, forget])

    def forward(
        self, x: Tensor, state: Tensor | None = None, dropout: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`x` is (streams, steps, features), and `state` is (layers, h and c, streams, hidden).
        `dropout` multiplies what passes between layers."""
        after = []
        for k, layer in enumerate(self.layers):
            x = x * dropout if k and dropout is not None else x
            x, last = layer(x, None if state is None else state[k].chunk(2))
            after.append(torch.cat(last))
        return self.head(x), torch.stack(after)

    def step(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """One step of a lone layer, for a loop that feeds outputs back. Much cheaper a call."""
        h, c = torch.lstm_cell(x, (h, c), *self.layers[0].parameters())
        return h, c


def rounded(*weights: Tensor) -> Floats:
    """Their sum. Seven decimals hold all that float32 has learned."""
    return np.round(np.sum([w.cpu().double().numpy() for w in weights], axis=0), 7)


def to_layer(weights: Weights, lstm: str, k: int = 0) -> Layer:
    """From a state dict that holds an `Lstm` of this name."""
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    inputs, state, *biases = (weights[f"{lstm}.layers.{k}.{part}_l0"] for part in parts)
    return Layer(input_weights=rounded(inputs), state_weights=rounded(state), bias=rounded(*biases))


def to_network(weights: Weights, inputs: Inputs, bound: Floats) -> Network:
    """From a state dict that holds an `Lstm` named `lstm`."""
    layers = sum("weight_ih" in name for name in weights)
    return Network(
        inputs=inputs,
        layers=tuple(to_layer(weights, "lstm", k) for k in range(layers)),
        head_weights=rounded(weights["lstm.head.weight"]),
        head_bias=rounded(weights["lstm.head.bias"]),
        bound=bound,
    )
