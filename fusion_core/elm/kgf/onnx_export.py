"""A KGF-ELM model as one ONNX graph from windows to probabilities, with its knowledge base."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable, Sequence

import torch

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.knowledge.knowledge_base import KnowledgeSchema
from fusion_core.elm.nn.inference import EndToEndModule
from fusion_core.errors import UsageError
from fusion_core.models.onnx_session import create_onnx_session

_EXPORTER_LOGGERS = ("torch.onnx", "torch.fx.experimental.symbolic_shapes", "onnxscript", "onnx_ir")


def export_graph(module: EndToEndModule, backbone_name: str) -> bytes:
    """Return the serialized graph, or raise `UsageError` if the backbone cannot be exported."""
    column_count = len(module.encoder.knowledge.scaler.centers)
    # An example batch of 1 would fix the batch size.
    windows = torch.zeros(2, module.encoder.window_length, column_count)
    shots = torch.zeros(2, dtype=torch.long)
    batch_axis = {0: torch.export.Dim("batch")}
    for name in _EXPORTER_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        try:
            program = torch.onnx.export(
                module,
                (windows, shots),
                input_names=["windows", "shot"],
                output_names=["probabilities"],
                dynamic_shapes=(batch_axis, batch_axis),
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise UsageError(f"backbone {backbone_name} has no ONNX form") from error
    assert program is not None
    proto = program.model_proto
    if proto.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        raise UsageError(f"backbone {backbone_name} has no ONNX form with a variable batch size")
    # The exporter's metadata holds the path and line of each node's source code.
    for item in (proto.graph, *proto.graph.node, *proto.graph.value_info, *proto.graph.input):
        del item.metadata_props[:]
    return proto.SerializeToString()


def create_window_function(
    module: EndToEndModule, backbone_name: str
) -> Callable[[FloatArray, IntArray], FloatArray]:
    """Wrap `module` for NumPy arrays. For `compact`, ONNX Runtime avoids torch's call overhead."""
    if backbone_name == "compact":
        session = create_onnx_session(export_graph(module, backbone_name))
        return lambda windows, shots: session.run(None, {"windows": windows, "shot": shots})[0]
    predict = torch.no_grad()(module)
    return lambda windows, shots: predict(*map(torch.from_numpy, (windows, shots))).numpy()


def describe_graph(schema: KnowledgeSchema, window_length: int, input_names: Sequence[str]) -> str:
    """Return the Markdown that defines the graph's inputs and output."""
    classes = schema.data_schema.classes
    evidence = [
        f"`{name}` ({item.measure} of {item.role}, {item.memory_ms:g} ms)"
        for name, item in schema.definitions.evidence.items()
    ]
    return f"""\
| Name | Type and shape | Content |
|---|---|---|
| `windows` (input) | float32 (batch, {window_length}, {len(input_names) + len(evidence)}) | \
Consecutive grid rows: {", ".join(input_names)}, then the evidence. NaN is missing. |
| `shot` (input) | int64 (batch) | The shot number, whose own cases are excluded, or -1 |
| `probabilities` (output) | float32 (batch, {window_length}, {len(classes)}) | \
For {", ".join(classes)}. The last row is the causal prediction. |

Scaling, prototypes and case retrieval are inside the graph. Before a shot's first row, repeat that
row. `model.resample_shot(shot).values[:, :-1]` gives reference rows.

The evidence, in order: {", ".join(evidence)}.
The project's docs/kgf-elm.md defines each measure.
"""
