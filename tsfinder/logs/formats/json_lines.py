"""One JSON record a line, also inside an array or, as in the paper's AUTH data set, an object."""

import re
from contextlib import suppress
from typing import Any

import orjson

from tsfinder.logs.formats.escapes import backslashed
from tsfinder.logs.formats.keys import Record

MAX_DEPTH = 64

NOT_JSON = "the line is not one whole JSON record; `jq -c '.[]'` turns an array into one record a line"
TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep"

OPENING = r'^[\[,]? ?(?:"[^"]*" ?: ?)?\{'

_LONGEST_KEY = 200
_STRING_OR_FLAW = re.compile(r'"(?:[^"\\]|\\.)*+"?|:\s*+(?:000|-)?(?=[,}])|,\s*+(?=\})')


def read_record(line: str) -> Record | str:
    """The line's record, or why it has none."""
    opening = re.match(OPENING, line)
    text = line[opening.end() - 1 if opening else 0 :].rstrip(",] ")
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" in str(error) or "recursion" in str(error):
            return TOO_DEEP
        try:
            parsed = orjson.loads(_STRING_OR_FLAW.sub(_repaired, text))
        except orjson.JSONDecodeError:
            return NOT_JSON
    flat: Record = {}
    return NOT_JSON if not isinstance(parsed, dict) else flat if _flatten(parsed, "", flat, 1) else TOO_DEEP


def _repaired(string: re.Match[str]) -> str:
    r"""Without `escape=json`, nginx writes `\x22` into its JSON. An unquoted value can be `000`, `-` or nothing."""
    if not string[0].startswith('"'):
        return "" if string[0].startswith(",") else ":0" if string[0].endswith("0") else ":null"
    with suppress(orjson.JSONDecodeError):
        orjson.loads(string[0])
        return string[0]
    closed = len(string[0]) > 1 and string[0].endswith('"')
    return orjson.dumps(backslashed(string[0][1:-1])).decode() if closed else string[0]


def _flatten(members: dict[str, Any], prefix: str, flat: Record, depth: int) -> bool:
    """Adds the nested values to `flat`. Returns False if they are nested too deeply."""
    for name, value in members.items():
        key = prefix + name[:_LONGEST_KEY]
        if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            value = dict(map(_named, value))
        if not isinstance(value, dict):
            flat.setdefault(key, value)
        elif depth >= MAX_DEPTH or not _flatten(value, f"{key[:_LONGEST_KEY]}.", flat, depth + 1):
            return False
    return True


def _named(item: Any) -> tuple[str, Any]:
    """An item of a list. AWS lists headers by name and value, and OpenTelemetry attributes by key and typed value."""
    match item:
        case {"key": str(name), "value": dict(typed)} if len(typed) == 1:
            return name, next(iter(typed.values()))
        case {"name": str(name), "value": value} | {"key": str(name), "value": value}:
            return name, value
    return "item", item
