"""torch's ONNX exporter, run once for all models that differ only in their weights.

It takes seconds for each layer, and the folds of a member, like most members of one backbone, have the same graph.
"""

import logging
import sys
import warnings
from collections.abc import Hashable
from itertools import chain

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript.optimizer import optimize
from torch import Tensor

from tune_almen.training.loading import quiet

_OPSET = 20
"""The first that has Gelu."""
_DYNAMIC_AXES = {0: "sequences", 1: "tokens"}

_weightless: dict[Hashable, ir.Model] = {}


def onnx_model(graph: torch.nn.Module, inputs: dict[str, Tensor], architecture: Hashable) -> ir.Model:
    """`architecture` is all that the graph's operations depend on. Its weights must be parameters or buffers."""
    weights = dict(chain(graph.named_parameters(remove_duplicate=False), graph.named_buffers(remove_duplicate=False)))
    shapes = tuple((name, weight.shape) for name, weight in weights.items())
    key = (architecture, shapes, tuple(inputs))
    if key not in _weightless:
        traced = _traced(graph, inputs)
        for name in traced.graph.initializers.keys() & weights.keys():
            traced.graph.initializers[name].const_value = None
        _weightless[key] = traced
    model = _weightless[key].clone()
    for name in model.graph.initializers.keys() & weights.keys():
        model.graph.initializers[name].const_value = ir.tensor(weights[name].detach().numpy(), name=name)
    # By default it leaves the slicing and transposing of large weights in the graph, where int8 would not find them.
    optimize(model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
    _clear_metadata(model)
    _clear_inner_shapes(model)
    return model


def _traced(graph: torch.nn.Module, inputs: dict[str, Tensor]) -> ir.Model:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), quiet(), torch.no_grad():
        program = torch.onnx.export(
            graph.eval().requires_grad_(False),
            kwargs=inputs,
            output_names=getattr(graph, "output_names", ["logits"]),
            dynamic_shapes=dict.fromkeys(inputs, _DYNAMIC_AXES),
            opset_version=_OPSET,
            dynamo=True,
            optimize=False,  # It would fold this model's weights into the operations.
            verbose=False,
        )
    assert program is not None
    _clear_metadata(program.model)
    return program.model


def _clear_inner_shapes(model: ir.Model) -> None:
    """Given them, ONNX Runtime plans its buffers and fusions otherwise, and a batch takes some percent longer."""
    for node in model.graph:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape, value.type = None, None


def _clear_metadata(model: ir.Model) -> None:
    """The exporter notes a stack trace at each node, with the paths of the machine that it ran on."""
    ClearMetadataAndDocStringPass()(model)
    outputs = (value for node in model.graph.all_nodes() for value in node.outputs)
    for value in chain(model.graph.inputs, model.graph.initializers.values(), outputs):
        value.metadata_props.clear()
        value.meta.clear()
