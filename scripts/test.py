"""Sets up an environment and runs the tests. Arguments go to pytest."""

import subprocess
import sys

from environment import ROOT, python_with

if __name__ == "__main__":
    python = python_with("test", "--editable", ".[all,dev]")
    sys.exit(subprocess.call([python, "-m", "pytest", "--numprocesses=auto", *sys.argv[1:]], cwd=ROOT))
