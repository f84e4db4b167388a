"""All that needs torch: running a stored model, and converting it to ONNX. Members import it only when asked to."""
