"""Writes files that belong together, so that a failure leaves their folder as it was."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from lanewise.errors import InputError


@contextmanager
def drafts(folder: Path, paths: Sequence[Path]) -> Iterator[list[IO[bytes]]]:
    """An open file for each path in `folder`. They take those paths if the block ends well."""
    try:
        for path in filter(Path.is_dir, paths):
            raise InputError(f"cannot write {str(path)!r}: it is a folder")
        with _created(folder), tempfile.TemporaryDirectory(dir=folder) as aside:
            with ExitStack() as files:
                yield [files.enter_context(Path(aside, path.name).open("wb")) for path in paths]
            for path in paths:
                Path(aside, path.name).replace(path)
    except OSError as error:
        raise InputError(f"cannot write to {str(folder)!r}: {error.strerror}") from error


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """The folders that this makes are removed again if they stay empty."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for each in missing:
                each.rmdir()
