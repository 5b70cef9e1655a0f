"""Export to ONNX: a recorded forward pass, mapped function by function."""
