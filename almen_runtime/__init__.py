"""All that prediction needs, on the standard library, NumPy and tokenizers.

tune-almen predicts through this package, and an ONNX export holds a plain copy of it under another name. So its modules
import each other relatively, and nothing else of ours.
"""
