"""From what the user names as a model to a `Model`."""

import os
from pathlib import Path
from typing import TypeAlias

from lanewise.errors import InputError, ModelError
from lanewise.formats.model import Model
from lanewise.formats.onnx.reader import read_onnx
from lanewise.formats.snapshot import Snapshot

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


def load(source: Source) -> Model:
    if isinstance(source, bytes | bytearray | memoryview):
        label, snapshot, folder = "the model's bytes", Snapshot(bytes(source)), None
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        label, snapshot, folder = repr(str(path)), Snapshot.of(path), path.absolute().parent
    else:
        raise InputError(f"expected a model's path or its bytes, got {type(source).__name__}")
    try:
        if bytes(snapshot.data[:23]) == b"version https://git-lfs":
            raise ModelError("it is a Git LFS pointer; fetch the model with `git lfs pull`")
        return read_onnx(snapshot, folder)
    except ModelError as error:
        raise ModelError(f"cannot load {label} as an ONNX model: {error}") from error
