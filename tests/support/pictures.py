"""Picture files that Pillow cannot write, and ICC profiles, built from their specifications."""

import io
import struct
import zlib

import numpy as np

D50 = 0.9642, 1.0, 0.8249
SRGB_PRIMARIES = (0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def png(rows, width, bits, colour_type, height=None, **chunks):
    """`rows` are the bytes of each row."""
    header = struct.pack(">IIBBBBB", width, height or len(rows), bits, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    parts = {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name.encode() + body + struct.pack(">I", zlib.crc32(name.encode() + body))
        for name, body in parts.items()
    )


def words(*levels):
    return np.array(levels, ">u2").tobytes()


def linear_grey_profile():
    return _profile(b"mntr", b"GRAY", b"XYZ ", {b"kTRC": _LINEAR})


def linear_rgb_profile(primaries=SRGB_PRIMARIES):
    tags = {each + b"TRC": _LINEAR for each in (b"r", b"g", b"b")}
    tags |= {each + b"XYZ": _xyz(primary) for each, primary in zip((b"r", b"g", b"b"), primaries, strict=True)}
    return _profile(b"mntr", b"RGB ", b"XYZ ", tags)


def grey_inks_profile():
    """CMYK in which the cyan ink is a grey of L* 50, and magenta and yellow do not show."""
    ramp = bytes(range(256))
    corners = b"".join(bytes([0 if corner % 2 else 128 if corner >= 8 else 255, 128, 128]) for corner in range(16))
    table = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + _fixed(np.eye(3).ravel()) + ramp * 4 + corners + ramp * 3
    return _profile(b"prtr", b"CMYK", b"Lab ", {b"A2B0": table})


_LINEAR = b"curv" + bytes(8)


def _fixed(values):
    return np.rint(np.multiply(values, 65536)).astype(">i4").tobytes()


def _xyz(values):
    return b"XYZ \0\0\0\0" + _fixed(values)


def _profile(kind, space, connection, tags):
    tags = tags | {b"wtpt": _xyz(D50)}
    start, table, data = 132 + 12 * len(tags), b"", b""
    for name, body in tags.items():
        table += name + struct.pack(">II", start + len(data), len(body))
        data += body
    header = struct.pack(">I4xI", start + len(data), 0x02100000) + kind + space + connection + bytes(12) + b"acsp"
    return (header.ljust(68, b"\0") + _fixed(D50)).ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + data
