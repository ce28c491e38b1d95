"""Scores every picture under a folder with a classifier, on Dask's distributed scheduler.

Usage: python examples/score_folder.py MODEL FOLDER [--scheduler tcp://HOST:8786] [--output scores.jsonl]

It needs `pip install "dask[distributed]"`. Without --scheduler it starts a cluster on this machine. With it, the
workers need lanewise, and FOLDER at the same path. The model is sent to them.

Each line of the output holds a picture's name, and either its best classes with their scores or why it has none.
If any has none, the exit status is 1.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dask.distributed import Client
from PIL import Image

import lanewise
from lanewise import image

PICTURES_A_TASK = 32


def score(names: list[str], folder: Path, session: lanewise.Session, top: int, **settings: Any) -> list[dict]:
    """Runs on a worker, whose threads share one session."""
    [wanted], records = session.inputs, []
    for name in names:
        try:
            prepared = image.prepare(folder / name, wanted, **settings)
            scores = session.run({wanted.name: prepared.array})[session.outputs[0].name].ravel()
        except lanewise.LanewiseError as error:
            records.append({"picture": name, "error": str(error)})
        else:
            best = scores.argsort()[::-1][:top]
            records.append({"picture": name, "classes": best.tolist(), "scores": scores[best].tolist()})
    return records


def pictures_under(folder: Path) -> list[str]:
    suffixes = {suffix for suffix, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    paths = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes and not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def score_all(client: Client, names: list[str], session: lanewise.Session, **shared: Any) -> Iterator[dict]:
    """A session travels as a pickle, once to each worker, which generates the kernels for its own processor."""
    client.wait_for_workers(1)
    [sent] = client.scatter([session], broadcast=True, hash=False)
    batches = [names[start : start + PICTURES_A_TASK] for start in range(0, len(names), PICTURES_A_TASK)]
    waiting = client.map(score, batches, session=sent, pure=False, **shared)[::-1]
    while waiting:
        yield from waiting.pop().result()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("scores.jsonl"))
    parser.add_argument("--scheduler", help="the address of a running scheduler")
    parser.add_argument("--workers", type=int, help="how many processes a cluster on this machine has")
    parser.add_argument("--top", type=int, default=5, help="how many classes to keep")
    parser.add_argument("--fit", default="crop", choices=["stretch", "crop", "letterbox", "pad"])
    for name in "--mean", "--std":
        parser.add_argument(name, type=float, nargs=3, help="of red, green and blue, in levels from 0 to 255")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    # Dask runs a task on each core, so more threads would only compete.
    session, folder = lanewise.Session(options.model, threads=1), options.folder.resolve()
    if len(session.inputs) != 1:
        raise SystemExit(f"error: the model has {len(session.inputs)} inputs, and not just a picture")
    if not (names := pictures_under(folder)):
        raise SystemExit(f"error: there is no picture under {str(folder)!r}")
    settings = {"fit": options.fit, "mean": options.mean, "std": options.std}
    image.prepare(Image.new("RGB", (8, 8)), session.inputs[0], **settings)  # Wrong settings are refused once.

    local = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": options.workers}
    failed = 0
    with (
        Client(options.scheduler) if options.scheduler else Client(**local) as client,
        options.output.open("w", encoding="utf-8") as output,
    ):
        for record in score_all(client, names, session, folder=folder, top=options.top, **settings):
            print(json.dumps(record), file=output)
            if "error" in record:
                failed += 1
                print(f"skipped {record['picture']!r}: {record['error']}", file=sys.stderr)
    print(f"Scored {len(names) - failed} of {len(names)} pictures")
    return int(failed > 0)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (lanewise.LanewiseError, OSError) as error:
        raise SystemExit(f"error: {error}") from error
