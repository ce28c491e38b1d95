"""TensorFlow Lite files, read through the `tflite` package."""
