import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from support.net import Net

SCRIPT = Path(__file__).parents[2] / "examples" / "score_folder.py"


def test_a_local_cluster_scores_a_folder_and_reports_what_is_damaged(tmp_path):
    """A class's score is the mean of its channel."""
    net, folder = Net(), tmp_path / "mes photos"
    (tmp_path / "model.onnx").write_bytes(net.model(net.GlobalAveragePool(net.input(1, 3, 8, 8))))
    (folder / "猫").mkdir(parents=True)
    names = [f"猫/{number}.PNG" if number % 2 else f"{number}.bmp" for number in range(70)]
    for number, name in enumerate(names):
        Image.new("RGB", (20, 12), tuple(100 + number if c == number % 3 else 0 for c in range(3))).save(
            folder / name
        )
    (folder / "4 cut.png").write_bytes((folder / names[1]).read_bytes()[:50])
    (folder / "notes.txt").write_text("not a picture")

    command = [sys.executable, SCRIPT, "model.onnx", folder.name, "--workers", "2", "--top", "1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stdout) == (1, "Scored 70 of 71 pictures\n"), done.stderr
    assert "skipped '4 cut.png'" in done.stderr
    records = {
        each.pop("picture"): each for each in map(json.loads, (tmp_path / "scores.jsonl").read_bytes().splitlines())
    }
    assert list(records.pop("4 cut.png")) == ["error"]
    assert records == {
        name: {"classes": [number % 3], "scores": [pytest.approx((100 + number) / 255, 1e-5)]}
        for number, name in enumerate(names)
    }
