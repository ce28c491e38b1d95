"""From TFLite's operators to ONNX's vocabulary: one module a family. Importing a family registers its operators."""

from lanewise.formats.tflite.translators import elementwise, indexing, layers, mediapipe, moves, reductions

__all__ = ["elementwise", "indexing", "layers", "mediapipe", "moves", "reductions"]
