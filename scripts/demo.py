"""Sets up an environment and runs `examples/search.py`. Arguments are questions to ask."""

import subprocess
import sys

from environment import ROOT, python_with

if __name__ == "__main__":
    python = python_with("demo", "--editable", ".", "huggingface_hub", "tokenizers>=1,<2")
    sys.exit(subprocess.call([python, ROOT / "examples" / "search.py", *sys.argv[1:]]))
