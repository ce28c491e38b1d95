"""MNN's `.mnn` files: FlatBuffers whose root is a `Net`."""
