"""The network as an ONNX graph, with its state as inputs and outputs."""

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from undrift.core.arrays import Floats
from undrift.core.errors import UndriftError
from undrift.core.model.calibration import Calibration
from undrift.export.result import Export, ExportOptions

_OPSET = 14


def _in_onnx_order(gates: Floats) -> Floats:
    """Input, output, forget, cell; and a leading axis for the direction."""
    parts = np.split(gates, 4)
    return np.concatenate([parts[k] for k in (0, 3, 1, 2)])[None]


def _model(calibration: Calibration) -> ModelProto:
    if (network := calibration.network) is None:
        raise UndriftError("this calibration has no network. --to c exports its other stages.")
    inputs, layers = network.inputs, range(len(network.layers))
    constants = {name: getattr(inputs, name) for name in ("low", "high", "centre", "scale")}
    constants |= {
        "head": network.head_weights.T,
        "head_bias": network.head_bias,
        "bound": network.bound,
    }
    node = helper.make_node
    nodes = [
        node("Max", ["means", "low"], ["raised"]),
        node("Min", ["raised", "high"], ["clamped"]),
        node("Sub", ["clamped", "centre"], ["centred"]),
        node("Div", ["centred", "scale"], ["scaled"]),
        node("Unsqueeze", ["scaled", "second_axis"], ["x0"]),
        *(node("Split", [s], [f"{s}{k}" for k in layers], axis=0) for s in "hc"),
    ]
    for k, layer in enumerate(network.layers):
        constants[f"W{k}"] = _in_onnx_order(layer.input_weights)
        constants[f"R{k}"] = _in_onnx_order(layer.state_weights)
        constants[f"B{k}"] = np.pad(_in_onnx_order(layer.bias), [(0, 0), (0, len(layer.bias))])
        operands = [f"x{k}", f"W{k}", f"R{k}", f"B{k}", "", f"h{k}", f"c{k}"]
        nodes += [
            node("LSTM", operands, [f"y{k}", f"h_out{k}", f"c_out{k}"], hidden_size=network.hidden),
            node("Squeeze", [f"y{k}", "second_axis"], [f"x{k + 1}"]),
        ]
    nodes += [
        node("Squeeze", [f"x{len(layers)}", "second_axis"], ["features"]),
        node("Gemm", ["features", "head", "head_bias"], ["unbounded"]),
        node("Tanh", ["unbounded"], ["share"]),
        node("Mul", ["share", "bound"], ["error"]),
        *(node("Concat", [f"{s}_out{k}" for k in layers], [f"{s}_out"], axis=0) for s in "hc"),
    ]

    def tensors(first: str, width: int, suffix: str) -> list[ValueInfoProto]:
        state = [len(layers), 1, network.hidden]
        shapes = {first: ["blocks", width], f"h{suffix}": state, f"c{suffix}": state}
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]  # type: ignore[arg-type]

    stored = [numpy_helper.from_array(x.astype(np.float32), name) for name, x in constants.items()]
    stored.append(numpy_helper.from_array(np.array([1]), "second_axis"))
    graph = helper.make_graph(
        nodes,
        "undrift",
        tensors("means", len(inputs.scale), ""),
        tensors("error", 6, "_out"),
        stored,
    )
    opset = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opset, ir_version=7, producer_name="undrift")
    signals = ["gx", "gy", "gz", "ax", "ay", "az", "squared step in force"]
    signals += ["temp", *(f"temp less its lag of {s:g} s" for s in inputs.lags)] * network.thermal
    helper.set_model_props(
        model, {"means": ", ".join(signals), "block_s": str(calibration.block_s)}
    )
    return model


def onnx(calibration: Calibration, options: ExportOptions) -> Export:
    note = (
        "This is the network alone, with no classical stage, rest stage or guard. Feed it block "
        "means after the classical stage, and subtract its error from the next block."
    )
    return Export(_model(calibration).SerializeToString(), [note])
