import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from ensemble.backends.quantization import quantize


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_layer_that_standardizes_and_the_output_layer_stay_in_float32(in_blocks):
    random = np.random.default_rng(0)
    weights = {"dense": random.normal(size=(32, 32)), "hidden": 20 * np.eye(32), "output": random.normal(size=(32, 32))}
    graph = helper.make_graph(
        [helper.make_node("MatMul", [f"x{step}", name], [f"x{step + 1}"]) for step, name in enumerate(weights)],
        "head",
        [helper.make_tensor_value_info("x0", TensorProto.FLOAT, [None, 32])],
        [helper.make_tensor_value_info("x3", TensorProto.FLOAT, [None, 32])],
        [numpy_helper.from_array(each.astype(np.float32), name) for name, each in weights.items()],
    )
    quantize(model := helper.make_model(graph), in_blocks)
    assert [node.input[1] for node in model.graph.node if node.op_type == "MatMul"] == ["hidden", "output"]
