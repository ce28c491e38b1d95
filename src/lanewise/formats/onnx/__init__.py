"""The ONNX reader. Field numbers follow `onnx.proto`."""
