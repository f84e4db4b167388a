"""Writing an export: its folder, its ONNX graphs, and the code that it carries."""
