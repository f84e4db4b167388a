"""Eight-bit weights for a graph's large matrices.

ONNX Runtime's own dynamic quantization gives a whole batch one scale, so a row's answer would depend on its neighbours.
Here each token has its own. Weights keep to seven bits, since a CPU without VNNI adds pairs of products in sixteen and
would otherwise saturate, and so give other answers than the machine that made the export.

In blocks, each 32 inputs of a token and of a weight's column have their own scale, so that a few large values spoil
fewer others. That is about three times as exact, and slower.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_WEIGHT_LEVELS, _LEVELS = 63, 127
_BLOCK, _RUNTIME = 32, "com.microsoft"
_NARROWEST = 16
"""A matrix with a shorter side, such as that of token types, would save nothing and lose precision."""
_SHARED = {
    "int8/last_axis": np.array([-1]),
    "int8/step": np.float32(1 / _LEVELS),
    "int8/least": np.float32(1e-12),
    "int8/zero": np.uint8(128),
}


def quantize(model: Any, in_blocks: bool) -> None:
    """In place. The output layer, a layer that standardizes, and what is small stay in float32."""
    graph = model.graph
    rewriter = _BlockRewriter(graph) if in_blocks else _Rewriter(graph)
    if in_blocks and all(each.domain != _RUNTIME for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_RUNTIME, 1))
    products = [node for node in graph.node if rewriter.is_product(node)]
    nodes: list[Any] = []
    for node in graph.node:
        is_output_layer = node in products[-1:]
        nodes += [node] if is_output_layer or rewriter.only_scales(node) else rewriter.rewritten(node)
    used = {name for node in nodes for name in node.input}
    kept = [each for each in graph.initializer if each.name in used]
    kept += [numpy_helper.from_array(np.asarray(each), name) for name, each in rewriter.added.items() if name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, list(graph.input), list(graph.output), kept))


class _Rewriter:
    def __init__(self, graph: Any) -> None:
        matrices = (each for each in graph.initializer if len(each.dims) == 2 and each.data_type == TensorProto.FLOAT)
        self._matrices = {each.name: each for each in matrices if min(each.dims) >= _NARROWEST}
        self.added: dict[str, Any] = dict(_SHARED)
        self._quantized: set[str] = set()

    def is_product(self, node: Any) -> bool:
        return node.op_type in ("MatMul", "Gemm") and node.input[1] in self._matrices

    def only_scales(self, node: Any) -> bool:
        """Such a product magnifies small differences of its inputs, which rounding them would drown."""
        if not self.is_product(node):
            return False
        matrix = numpy_helper.to_array(self._matrices[node.input[1]])
        return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))

    def rewritten(self, node: Any) -> Iterator[Any]:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        is_plain = options.get("alpha", 1) == options.get("beta", 1) == 1 and not options.get("transA")
        if self.is_product(node) and is_plain:
            yield from self._product(node, bool(options.get("transB")))
        elif node.op_type == "Gather" and node.input[0] in self._matrices and not options.get("axis"):
            yield from self._lookup(node)
        else:
            yield node

    def _weights(self, name: str, transposed: bool, axis: int, levels: int) -> tuple[str, str]:
        """The names of a matrix's integers, and of their scales along `axis`."""
        key = f"{name}/transposed/{axis}" if transposed else f"{name}/{axis}"
        if key not in self.added:
            matrix = numpy_helper.to_array(self._matrices[name])
            matrix = matrix.T if transposed else matrix
            scales = np.maximum(np.abs(matrix).max(axis=axis, keepdims=bool(axis)), 1e-12) / levels
            self.added[key], self.added[f"{key}/scales"] = np.round(matrix / scales).astype(np.int8), scales
        return key, f"{key}/scales"

    def _product(self, node: Any, transposed: bool) -> Iterator[Any]:
        source, out = node.input[0], node.output[0]
        largest, integers = f"{source}/largest", f"{source}/int8"
        if source not in self._quantized:  # The query, the key and the value share theirs.
            self._quantized.add(source)
            yield helper.make_node("Abs", [source], [f"{source}/abs"])
            yield helper.make_node("ReduceMax", [f"{source}/abs", "int8/last_axis"], [f"{source}/max"])
            yield helper.make_node("Add", [f"{source}/max", "int8/least"], [largest])
            yield helper.make_node("Reciprocal", [largest], [f"{source}/inverse"])
            yield helper.make_node("Mul", [source, f"{source}/inverse"], [f"{source}/shrunk"])
            yield helper.make_node("QuantizeLinear", [f"{source}/shrunk", "int8/step", "int8/zero"], [integers])
        weights, scales = self._weights(node.input[1], transposed, 0, _WEIGHT_LEVELS)
        self.added[f"{scales}/steps"] = self.added[scales] / _LEVELS
        yield helper.make_node("MatMulInteger", [integers, weights, "int8/zero"], [f"{out}/int32"])
        yield helper.make_node("Cast", [f"{out}/int32"], [f"{out}/float"], to=TensorProto.FLOAT)
        yield helper.make_node("Mul", [f"{out}/float", f"{scales}/steps"], [f"{out}/unit"])
        has_bias = len(node.input) > 2
        yield helper.make_node("Mul", [f"{out}/unit", largest], [f"{out}/product" if has_bias else out])
        if has_bias:
            yield helper.make_node("Add", [f"{out}/product", node.input[2]], [out])

    def _lookup(self, node: Any) -> Iterator[Any]:
        (table, scales), out = self._weights(node.input[0], False, 1, _LEVELS), node.output[0]
        yield helper.make_node("Gather", [table, node.input[1]], [f"{out}/rows"])
        yield helper.make_node("Gather", [scales, node.input[1]], [f"{out}/scales"])
        yield helper.make_node("Cast", [f"{out}/rows"], [f"{out}/float"], to=TensorProto.FLOAT)
        yield helper.make_node("Mul", [f"{out}/float", f"{out}/scales"], [out])


class _BlockRewriter(_Rewriter):
    def _product(self, node: Any, transposed: bool) -> Iterator[Any]:
        matrix = numpy_helper.to_array(self._matrices[node.input[1]])
        matrix, key = (matrix, f"{node.input[1]}/transposed") if transposed else (matrix.T, f"{node.input[1]}/blocks")
        outputs, inputs = matrix.shape
        if key not in self.added:
            blocks = np.pad(matrix, ((0, 0), (0, -inputs % _BLOCK))).reshape(outputs, -1, _BLOCK)
            scales = np.maximum(np.abs(blocks).max(axis=2), 1e-12) / _LEVELS
            self.added[key] = (np.round(blocks / scales[..., None]) + 128).astype(np.uint8)
            self.added[f"{key}/scales"] = scales
        bias = ["", "", node.input[2]] if len(node.input) > 2 else []
        yield helper.make_node(
            "MatMulNBits",
            [node.input[0], key, f"{key}/scales", *bias],
            node.output,
            domain=_RUNTIME,
            K=inputs,
            N=outputs,
            bits=8,
            block_size=_BLOCK,
            accuracy_level=4,  # The tokens are rounded too. Otherwise one text takes four times as long as in float32.
        )
