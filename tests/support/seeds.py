"""Seeds that are the same on every machine. Hypothesis's own integers change with its version and our source."""

import os
import zlib

EXAMPLES = int(os.environ.get("LANEWISE_TEST_EXAMPLES", "12"))


def seeds(name, count=EXAMPLES):
    """Each name has its own, so that every device and every family adds new examples."""
    return [zlib.crc32(f"{name} {index}".encode()) for index in range(count)]
