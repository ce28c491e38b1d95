"""What every subcommand prints with. Text from a model or a user stays text: no markup, no escape codes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lanewise.errors import LanewiseError


def say(message: str) -> None:
    typer.echo(_printable(message))


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(_printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000
    console.print(table)


@contextmanager
def refusals_as_one_line() -> Iterator[None]:
    try:
        yield
    except LanewiseError as error:
        typer.echo(_printable(f"error: {error}"), err=True)
        raise typer.Exit(1) from error


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
