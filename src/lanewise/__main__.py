"""`python -m lanewise`."""

from lanewise.cli.main import app

app(prog_name="lanewise")
