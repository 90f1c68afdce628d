"""For tests: what a key or a value is once it has been through the host, and the bytes that it is sorted by."""

from __future__ import annotations

import math
import struct
from typing import Any

from ._records import Reverse, Sorted

_MAX_DEPTH = 128
_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1


def copy(item: Any, is_binary: bool, depth: int = 0) -> Any:
    """The item as a reduce would read it."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"a key or a value is nested more than {_MAX_DEPTH} deep")
    match item:
        case None | bool():
            return item
        case int() if not -_SIGN <= item <= _ALL_BITS:
            raise OverflowError("an int of more than 64 bits cannot be emitted")
        case int():
            return int(item)
        case float():
            return float(item)
        case str() | bytes() | bytearray():
            return as_bytes(item) if is_binary else as_bytes(item).decode(errors="surrogateescape")
        case Reverse():
            return Reverse(copy(item.item, is_binary, depth + 1))
        case Sorted():
            raise TypeError("Sorted is a whole value, and not a key or a part of a value")
        case tuple() | list():
            return tuple(copy(part, is_binary, depth + 1) for part in item)
        case dict() if all(isinstance(name, str) for name in item):
            return {name: copy(part, is_binary, depth + 1) for name, part in item.items()}
        case dict():
            raise TypeError("the keys of an emitted dict are str; else emit its items")
    raise TypeError(f"{type(item).__name__} cannot be emitted; make it a str, a number, a tuple or a dict")


def as_bytes(text: str | bytes | bytearray) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else bytes(text)


def order(key: Any) -> tuple[bytes, bool]:
    """Text that is a whole key is not tagged."""
    return (as_bytes(key), False) if isinstance(key, str | bytes) else (tagged(key), True)


def tagged(item: Any) -> bytes:
    """The ABI's bytes for what `copy` gave."""
    match item:
        case None:
            return b"\x01"
        case bool():
            return bytes([2 + item])
        case int():
            size = (abs(item).bit_length() + 7) // 8
            magnitude = abs(item).to_bytes(size, "big")
            return bytes([0x14 + size]) + magnitude if item >= 0 else bytes([0x14 - size]) + _inverted(magnitude)
        case float():
            (bits,) = struct.unpack(">Q", struct.pack(">d", math.nan if math.isnan(item) else item + 0.0))
            return b"\x21" + struct.pack(">Q", bits ^ (_ALL_BITS if bits & _SIGN else _SIGN))
        case str() | bytes():
            return b"\x30" + _escaped(as_bytes(item)) + b"\0"
        case Reverse():
            return b"\x60" + _inverted(_escaped(tagged(item.item)) + b"\0\0")
        case dict():
            return b"\x41" + b"".join(tagged(name) + tagged(part) for name, part in item.items()) + b"\0"
    return b"\x40" + b"".join(map(tagged, item)) + b"\0"


def _escaped(content: bytes) -> bytes:
    return content.replace(b"\0", b"\0\xff")


def _inverted(content: bytes) -> bytes:
    return bytes(byte ^ 0xFF for byte in content)
