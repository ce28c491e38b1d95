"""The command's entry point."""

import typer

from lanewise.cli.devices import devices
from lanewise.cli.profile import profile
from lanewise.cli.run import run

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Run trained neural networks on this device."""


app.command()(run)
app.command()(profile)
app.command()(devices)
