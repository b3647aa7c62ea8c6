"""The residual LSTM in PyTorch, and its conversion to plain arrays."""

import numpy as np
import torch
from torch import Tensor, nn

from undrift.core.arrays import Floats
from undrift.core.network import Inputs, Layer, Network

Weights = dict[str, Tensor]


class ResidualLstm(nn.Module):
    """Gives six errors in units of their bound. Untrained, it gives zero."""

    def __init__(self, features: int, hidden: int, layers: int, rng: np.random.Generator) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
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


def to_network(weights: Weights, inputs: Inputs, bound: Floats) -> Network:
    """From a `ResidualLstm`'s state dict. Seven decimals hold all that float32 has learned."""

    def array(*names: str) -> Floats:
        return np.round(np.sum([weights[n].cpu().double().numpy() for n in names], axis=0), 7)

    return Network(
        inputs=inputs,
        layers=tuple(
            Layer(
                input_weights=array(f"lstm.weight_ih_l{k}"),
                state_weights=array(f"lstm.weight_hh_l{k}"),
                bias=array(f"lstm.bias_ih_l{k}", f"lstm.bias_hh_l{k}"),
            )
            for k in range(sum("weight_ih" in name for name in weights))
        ),
        head_weights=array("head.weight"),
        head_bias=array("head.bias"),
        bound=bound,
    )
