"""Tensors, sizes, and the primitives with their shape rules. Imports no other part of lanewise."""
