"""Turns a picture into a model's input, and the model's boxes back into places in the picture."""

from lanewise.image.preparing import Prepared, load, prepare

__all__ = ["Prepared", "load", "prepare"]
