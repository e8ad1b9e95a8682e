"""Readable names for Numba's symbols, which C++ demanglers turn into hundreds of characters."""

from __future__ import annotations

import re

_START = re.compile(r"(cfunc\.)?_ZN")
_LENGTH = re.compile(r"[0-9]+")
# The ABI tag that Numba puts after every function's name.
_UNIQUE_ID = re.compile(r"B[0-9]+v[0-9]")
# An escape looks like part of a name such as `sum_2d`, so only the unmistakable ones are undone: UTF-8
# sequences, and the brackets of `<locals>` and its like.
_BRACKETS = re.compile(r"^_3c(\w+)_3e$")
_ESCAPES = re.compile(r"_[c-f][0-9a-f](?:_[89ab][0-9a-f])+")


def readable(symbol: str) -> str:
    """`numba::MODULE.QUALNAME` for a function of Numba's. Any other symbol stays as it is."""
    start = _START.match(symbol)
    if start is None:
        return symbol
    parts = []
    position = start.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        part = symbol[length.end() : position]
        parts.append(_BRACKETS.sub(r"<\1>", _ESCAPES.sub(_unescape, part)))
    if not parts or not _UNIQUE_ID.match(symbol, position):
        return symbol
    if parts[0] == "cpython":
        return f"numba::{'.'.join(parts[1:])} [from Python]"
    return f"numba::{'.'.join(parts)}{' [from C]' if start[1] else ''}"


def _unescape(escape: re.Match[str]) -> str:
    try:
        return bytes.fromhex(escape[0].replace("_", "")).decode()
    except UnicodeDecodeError:
        return escape[0]
