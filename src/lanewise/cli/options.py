"""The arguments that several subcommands take."""

from pathlib import Path
from typing import Annotated, TypeAlias

import typer

ModelFile: TypeAlias = Annotated[Path, typer.Argument(help="The model file.")]
InputFiles: TypeAlias = Annotated[
    list[str] | None,
    typer.Argument(help="Inputs: .npy files in the model's order, NAME=FILE, or .npz files of named arrays."),
]
Threads: TypeAlias = Annotated[int | None, typer.Option(help="Defaults to the cores that this process may use.")]
Signature: TypeAlias = Annotated[str | None, typer.Option(help="The signature of a TFLite model to run.")]
