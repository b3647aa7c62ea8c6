"""The networks as one ONNX graph, with their states as inputs and outputs."""

from typing import Any

import numpy as np

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError, needs_extra
from undrift.core.model.calibration import Calibration
from undrift.core.model.network import Network
from undrift.core.model.predictors import VelocityModel
from undrift.export.result import Export, ExportOptions

with needs_extra("learn"):
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_OPSET = 14


def _in_onnx_order(gates: Floats) -> Floats:
    """Input, output, forget, cell; and a leading axis for the direction."""
    parts = np.split(gates, 4)
    return np.concatenate([parts[k] for k in (0, 3, 1, 2)])[None]


def _tensor(name: str, *shape: int | str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


class _Graph:
    def __init__(self, width: int) -> None:
        self.nodes: list[NodeProto] = []
        self.stored: list[TensorProto] = []
        self.inputs, self.outputs = [_tensor("means", "blocks", width)], list[ValueInfoProto]()

    def constant(self, x: np.ndarray) -> str:
        x = x.astype(np.float32 if x.dtype.kind == "f" else np.int64)
        self.stored.append(numpy_helper.from_array(x, f"constant{len(self.stored)}"))
        return self.stored[-1].name

    def node(self, kind: str, *operands: Any, out: list[str] | None = None, **options: Any) -> str:
        """Operands are names or arrays. Gives the name of the first output."""
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        out = out or [f"{kind}{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, names, out, **options))
        return out[0]

    def output(self, name: str, width: int, kind: str, *operands: Any) -> None:
        self.outputs.append(_tensor(self.node(kind, *operands, out=[name]), "blocks", width))

    def columns(self, x: str, start: int, stop: int) -> str:
        return self.node("Gather", x, np.arange(start, stop), axis=1)

    def squashed(self, network: Network, prefix: str) -> str:
        """The network's outputs, as shares of their bounds."""
        inputs, layers, second = network.inputs, range(len(network.layers)), np.array([1])
        x = self.columns("means", 0, len(inputs.scale))
        x = self.node("Min", self.node("Max", x, inputs.low), inputs.high)
        x = self.node("Div", self.node("Sub", x, inputs.centre), inputs.scale)
        x, states = self.node("Unsqueeze", x, second), [f"{prefix}h", f"{prefix}c"]
        for s in states:
            self.inputs.append(_tensor(s, len(layers), 1, network.hidden))
            self.node("Split", s, out=[f"{s}{k}" for k in layers], axis=0)
        for k, layer in enumerate(network.layers):
            W, R, B = map(_in_onnx_order, (layer.input_weights, layer.state_weights, layer.bias))
            operands = W, R, np.hstack([B, 0 * B]), "", *(f"{s}{k}" for s in states)
            out = [f"{prefix}y{k}", *(f"{s}_out{k}" for s in states)]
            x = self.node("LSTM", x, *operands, out=out, hidden_size=network.hidden)
            x = self.node("Squeeze", x, second)
        for s in states:
            self.node("Concat", *(f"{s}_out{k}" for k in layers), out=[f"{s}_out"], axis=0)
        x = self.node("Squeeze", x, second)
        return self.node("Tanh", self.node("Gemm", x, network.head_weights.T, network.head_bias))

    def add_states(self, network: Network, prefix: str) -> None:
        shape = len(network.layers), 1, network.hidden
        self.outputs += [_tensor(f"{prefix}{s}_out", *shape) for s in "hc"]

    def add_residual(self, network: Network) -> None:
        self.output("error", 6, "Mul", self.squashed(network, ""), network.bound)
        self.add_states(network, "")

    def add_motion(self, model: VelocityModel) -> None:
        out = self.node("Mul", self.squashed(model.network, "motion_"), model.network.bound)
        gain, offset = model.gain[:, :6].T, model.gain[:, 6]
        linear = self.node("Gemm", self.columns("means", 0, 6), gain, offset)
        self.output("velocity", 3, "Add", linear, self.columns(out, 0, 3))
        self.output("sigma", 3, "Exp", self.columns(out, 3, 6))
        self.add_states(model.network, "motion_")


def _model(calibration: Calibration) -> ModelProto:
    network, motion = calibration.network, calibration.velocity_model
    if (widest := network or (motion.network if motion else None)) is None:
        raise UndriftError(
            "this calibration has no network that runs on blocks. --to c exports all of it."
        )
    graph = _Graph(len(widest.inputs.scale))
    signals = ["gx", "gy", "gz", "ax", "ay", "az", "squared step in force"]
    lags = [f"temp less its lag of {s:g} s" for s in widest.inputs.lags]
    about = {"means": ", ".join(signals + ["temp", *lags] * widest.thermal)}
    if network:
        graph.add_residual(network)
    if motion:
        graph.add_motion(motion)
        about["velocity axes"] = str(motion.axes.round(7).tolist())
    made = helper.make_graph(graph.nodes, "undrift", graph.inputs, graph.outputs, graph.stored)
    opset = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(made, opset_imports=opset, ir_version=7, producer_name="undrift")
    helper.set_model_props(model, about | {"block_s": str(calibration.block_s)})
    return model


def onnx(calibration: Calibration, options: ExportOptions) -> Export:
    if not calibration.uses_of("velocity"):
        calibration = calibration.but(velocity_model=None)
    notes = [
        "This is the networks alone, with no classical stage, tracker or guard. Feed it block "
        "means after the classical stage, and subtract any error from the next block."
    ]
    if calibration.saturation_network:
        notes.append("Not held: the saturation network. --to c exports it.")
    return Export(_model(calibration).SerializeToString(), notes)
