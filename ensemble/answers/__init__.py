"""From the logits of members to answers. It needs only NumPy, since an ONNX export carries it."""
