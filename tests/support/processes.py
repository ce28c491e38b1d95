"""Runs a function of a test's module in a new interpreter, where it may fork, be signalled or run out of memory."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

_CALL = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]](*sys.argv[3:])"


def start(function, *arguments):
    """The arguments arrive as strings."""
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    command = [
        sys.executable,
        "-Xfaulthandler",
        "-c",
        _CALL,
        inspect.getfile(function),
        function.__name__,
        *map(str, arguments),
    ]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    """What it printed, once it has ended well."""
    with process:
        try:
            printed, _ = process.communicate(timeout=300)
        finally:
            process.kill()
    assert process.returncode == 0
    return printed


def in_new_process(function, *arguments):
    return finish(start(function, *arguments))
