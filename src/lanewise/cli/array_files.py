"""Inputs from, and outputs to, NumPy's `.npy` and `.npz` files."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from lanewise.errors import InputError
from lanewise.graph.arrays import Array


def read_inputs(arguments: Sequence[str], names: Sequence[str]) -> dict[str, Array]:
    """An argument is FILE or NAME=FILE. Arrays that have no name take the remaining `names` in order."""
    named: dict[str, Array] = {}
    unnamed: list[Array] = []
    for argument in arguments:
        name, path = _split(argument, names)
        arrays = _read(path)
        if name is not None:
            if len(arrays) != 1 and name not in arrays:
                raise InputError(f"{str(path)!r} holds {len(arrays)} arrays, and none is named {name!r}")
            arrays = {name: arrays.get(name, next(iter(arrays.values())))}
        for key, array in arrays.items():
            if key in named:
                raise InputError(f"input {key!r} is given twice")
            if name is None and key not in names and key.removeprefix("arr_").isdecimal():
                unnamed.append(array)
            else:
                named[key] = array
    remaining = [name for name in names if name not in named]
    if len(unnamed) > len(remaining):
        raise InputError(f"too many arrays: the model takes {', '.join(map(repr, names)) or 'no input'}")
    return named | dict(zip(remaining, unnamed, strict=False))


def check_destination(path: Path, output_count: int) -> None:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise InputError(f"cannot save to {str(path)!r}: the name must end in .npy or .npz")
    if path.suffix.lower() == ".npy" and output_count != 1:
        raise InputError(f"a .npy file holds one array, and the model has {output_count} outputs: use .npz")


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    """`np.savez` takes names as keyword arguments, so it would mistake an output called "file" for its own."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("wb") as file:
                np.save(file, next(iter(outputs.values())))
            return
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    except OSError as error:
        raise InputError(f"cannot write {str(path)!r}: {error.strerror}") from error


def _split(argument: str, names: Sequence[str]) -> tuple[str | None, Path]:
    """Both a name and a path may hold an equals sign."""
    for name in sorted(names, key=len, reverse=True):
        if argument.startswith(f"{name}="):
            return name, Path(argument.removeprefix(f"{name}=")).expanduser()
    name, equals, path = argument.partition("=")
    return (name, Path(path)) if equals and not Path(argument).exists() else (None, Path(argument))


def _read(path: Path) -> dict[str, Array]:
    """The arrays of a file. One with no name gets the key that `np.savez` would give it."""
    try:
        with path.open("rb") as file:
            content = np.load(file)
            return {"arr_0": content} if isinstance(content, np.ndarray) else dict(content)
    except OSError as error:
        raise InputError(f"cannot read {str(path)!r}: {error.strerror or error}") from error
    except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{str(path)!r} is not a whole .npy or .npz file of numbers") from error
