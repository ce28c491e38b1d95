"""This process's resident memory, in MB. Linux only."""

from pathlib import Path


def megabytes(field: str = "VmRSS") -> float:
    lines = Path("/proc/self/status").read_text("utf-8").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def peak() -> float:
    """Since the last call."""
    highest = megabytes("VmHWM")
    Path("/proc/self/clear_refs").write_text("5", "ascii")
    return highest
