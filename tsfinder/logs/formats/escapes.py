"""Undoing each server's escaping."""

import re
from collections.abc import Callable

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import map_distinct

Unescape = Callable[[str], str]

_BACKSLASHED = re.compile(rb'\\(x[0-9a-fA-F]{2}|["\\bfnrtv])')
_NAMED = {b'"': b'"', b"\\": b"\\", b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def backslashed(text: str) -> str:
    r"""Apache's `\"`, `\n` and `\xhh`, and nginx's `\xHH`. Bytes that are not UTF-8 stay spelled `\xhh`."""
    raw = _BACKSLASHED.sub(lambda match: _NAMED.get(match[1]) or bytes([int(match[1][1:], 16)]), text.encode())
    return raw.decode(errors="backslashreplace")


def json_escaped(text: str) -> str:
    """nginx's `escape=json`."""
    try:
        return orjson.loads(f'"{text}"')
    except orjson.JSONDecodeError:
        return backslashed(text)


def unescaped(column: pa.Array, unescape: Unescape, sign: str = "\\") -> pa.Array:
    """Applies `unescape` to the values that contain `sign`."""
    escaped = pc.fill_null(pc.match_substring(column, sign), False)
    if not pc.any(escaped).as_py():
        return column
    return pc.replace_with_mask(column, escaped, map_distinct(column.filter(escaped), unescape, pa.string()))
