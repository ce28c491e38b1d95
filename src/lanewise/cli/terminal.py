"""What every subcommand prints with. Text from a model or a user stays text: no markup, no escape codes.

Rich is imported where it is used, so that a command starts sooner.
"""

import json
import math
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass

import numpy as np
import typer

from lanewise.runtime.placement import Placement

_FIGURE = re.compile(r"-?([\d.,]+(e[-+]\d+)?(x|%| MB| bytes)?|inf|nan)?")


def say(message: str = "") -> None:
    typer.echo(_printable(message))


def complain(message: str) -> None:
    typer.echo(_printable(message), err=True)


def say_fallbacks(placement: Iterable[Placement]) -> None:
    groups = defaultdict(list)
    for step in placement:
        if step.reason:
            groups[step.backend, step.reason].append(step)
    for (backend, reason), (first, *others) in groups.items():
        more = f" and {counted(len(others), 'other step')}" if others else ""
        say(f"{first.op} {first.name!r}{more} ran on {backend} ({reason}).")


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column of figures is set to the right, and an empty one is left out."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    columns = [(heading, cells) for heading, *cells in zip(headings, *rows, strict=True) if any(cells)]
    table = Table(box=None, pad_edge=False)
    for heading, cells in columns:
        are_figures = all(map(_FIGURE.fullmatch, cells))
        table.add_column(heading, justify="right" if are_figures else "left", overflow="fold")
    for row in zip(*(cells for _, cells in columns), strict=True):
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        typer.echo(line.rstrip())


def show_json(report: object) -> None:
    """`report` is a mapping or a dataclass, and may hold others."""
    typer.echo(json.dumps(_plain(report), indent=2, allow_nan=False))


@contextmanager
def progress(description: str, ticking: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal. It gives a function to call with the share that is done.

    Unless it is `ticking`, it is drawn only in those calls, and takes no time from what is measured between them.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), auto_refresh=ticking, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(_printable(description), total=None)
        yield lambda share: bar.update(task, total=1, completed=share, refresh=not ticking)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count:,} bytes"


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _plain(value: object) -> object:
    """JSON has only finite numbers, so the others become the strings "NaN", "Infinity" and "-Infinity"."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, np.dtype):
        return value.name
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
