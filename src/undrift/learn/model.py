"""The residual LSTM in PyTorch, and its conversion to plain arrays."""

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.arrays import Floats
from undrift.core.model.network import Inputs, Layer, Network
from undrift.learn.loop import seeded

Weights = dict[str, Tensor]


class ResidualLstm(nn.Module):
    """Gives six errors in units of their bound. Untrained, it gives zero."""

    def __init__(self, features: int, hidden: int, layers: int, rng: np.random.Generator) -> None:
        super().__init__()
        with seeded(rng):
            self.lstm = nn.LSTM(features, hidden, layers, batch_first=True)
            self.head = nn.Linear(hidden, 6)
        with torch.no_grad():
            self.head.weight.zero_()
            self.head.bias.zero_()
            # The cells start with memories of between two and twenty blocks.
            memory = torch.linspace(0, 3, hidden)
            for layer in range(layers):
                bias = self.lstm.get_parameter(f"bias_ih_l{layer}")
                bias[:hidden], bias[hidden : 2 * hidden] = -memory, memory

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`state` stacks h and c: (2, layers, streams, hidden)."""
        h, after = self.lstm(x, (state[0], state[1]))
        return torch.tanh(self.head(h)), torch.stack(after)


def rounded(*weights: Tensor) -> Floats:
    """Their sum. Seven decimals hold all that float32 has learned."""
    return np.round(np.sum([w.cpu().double().numpy() for w in weights], axis=0), 7)


def to_layer(weights: Weights, name: str) -> Layer:
    """`name` has a place for PyTorch's own name of each part, as in `lstm.{}_l0`."""
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    inputs, state, *biases = (weights[name.format(part)] for part in parts)
    return Layer(input_weights=rounded(inputs), state_weights=rounded(state), bias=rounded(*biases))


def to_network(weights: Weights, inputs: Inputs, bound: Floats) -> Network:
    """From a `ResidualLstm`'s state dict."""
    layers = sum("weight_ih" in name for name in weights)
    return Network(
        inputs=inputs,
        layers=tuple(to_layer(weights, f"lstm.{{}}_l{k}") for k in range(layers)),
        head_weights=rounded(weights["head.weight"]),
        head_bias=rounded(weights["head.bias"]),
        bound=bound,
    )
