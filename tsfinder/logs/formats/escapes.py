"""Undoing each server's escaping."""

import re
from collections.abc import Callable
from urllib.parse import unquote

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import map_distinct

Escape = tuple[str, Callable[[str], str]]
"""The text by which an escaped value is known, and the function that undoes it."""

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


def hashed(text: str) -> str:
    """HAProxy's `#7C`."""
    raw = re.sub(rb"#([0-9A-F]{2})", lambda match: bytes.fromhex(match[1].decode()), text.encode())
    return raw.decode(errors="backslashreplace")


def _spaced(text: str) -> str:
    return text if " " in text else text.replace("+", " ")


BY_NAME = {"default": ("\\", backslashed), "json": ("\\", json_escaped), "haproxy": ("#", hashed)}

# By field, for logs that name their fields.
IIS: dict[str, Escape] = dict.fromkeys(("user_agent", "forwarded_for", "client_ip"), ("+", _spaced))
CLOUDFRONT: dict[str, Escape] = {
    "user_agent": ("%", lambda text: unquote(unquote(text))),  # encoded once or twice, by the file's age
    **dict.fromkeys(("path", "url"), ("%25", lambda text: text.replace("%25", "%"))),
    **dict.fromkeys(("query", "referrer", "forwarded_for"), ("%", unquote)),
}
PERCENT: dict[str, Escape] = {
    **dict.fromkeys(("user_agent", "forwarded_for"), ("%", unquote)),
    "referrer": ("%", lambda text: text if "://" in text else unquote(text)),
}
AKAMAI: dict[str, Escape] = PERCENT | {"path": ("", lambda text: "/" if text == "-" else "/" + text.removeprefix("/"))}


def unescaped(column: pa.Array, sign: str, undo: Callable[[str], str]) -> pa.Array:
    escaped = pc.fill_null(pc.match_substring(column, sign), False)
    if not pc.any(escaped).as_py():
        return column
    return pc.replace_with_mask(column, escaped, map_distinct(column.filter(escaped), undo, pa.string()))
