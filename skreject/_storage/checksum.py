"""A checksum of plain values that is the same on any machine, however they were pickled."""

from collections.abc import Iterator
from typing import Any
from zlib import crc32

import numpy as np


def checksum(value: Any) -> int:
    """The CRC-32 of the numbers, text and arrays in any nesting of lists, tuples and dicts.

    Other objects, such as a user's model, are passed over: their library may change them on load.
    """
    total = 0
    for part in _as_bytes(value):
        total = crc32(part, total)
    return total


def _as_bytes(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is str:
        yield value.encode(errors="surrogatepass")
    elif kind in (bool, int, float, bytes, type(None)):
        yield repr(value).encode()
    elif kind in (list, tuple, dict):
        yield from _as_bytes(len(value))
        for item in value.items() if kind is dict else value:
            yield from _as_bytes(item)
    elif kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        yield from _as_bytes(value.shape)
        if value.dtype.hasobject:
            yield from _as_bytes(value.tolist())
        else:
            little_endian = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
            yield little_endian.dtype.str.encode()
            yield little_endian.reshape(-1).view(np.uint8)
