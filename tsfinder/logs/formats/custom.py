"""Formats that a server's own format string describes: `ingest.log_format`, and the stock ones."""

import re
from dataclasses import replace
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.errors import UserError
from tsfinder.logs.formats.base import FIELDS, SERVERS, VARIABLES, count
from tsfinder.logs.formats.escapes import BY_NAME
from tsfinder.logs.formats.pattern import Columns, PatternFormat
from tsfinder.logs.formats.server_config import Template, Variable, read_template
from tsfinder.logs.optional import NAMES

NAME = "ingest.log_format"

_NICKNAMES = ("common", "combined", "vhost_combined", "option httplog", "option httpslog")

_VARIABLES: dict[str, list[str]] = {
    **{field: names["variables"] for field, names in FIELDS.items() if "variables" in names},
    **{field: [*names.get("apache", ()), *(f"${key}" for key in names["keys"])] for field, names in NAMES.items()},
}
_TEXT_FIELDS = ("user", "request", "url", "path", "query", "referrer", "user_agent")
_FREE_TEXT = {"$capture", *(name for field in _TEXT_FIELDS for name in _VARIABLES[field])}
_TARGETS = _VARIABLES["url"] + _VARIABLES["path"]
_OWN_CLIENT = re.compile(r"\$(?!upstream|server)(?:\w*_)?(?:addr|ip|clientip|realip)(?:_\w*)?")
"""A variable made by `map`, such as an anonymised address."""
_SHAPES = {name: shape for key, shape in VARIABLES["shapes"].items() for name in _VARIABLES.get(key, [key])}
_LIST = r"\S*?(?:(?:[,;]| :) \S+?)*"
"""An unquoted value. X-Forwarded-For, cookies and nginx's upstream variables can be lists, with spaces."""
_TIME_PARTS = {code: part for codes, part in VARIABLES["time_codes"].items() for code in codes}


@cache
def custom_formats(setting: str | None) -> tuple[PatternFormat, ...]:
    template = read_template(setting or "")
    return () if "".join(map(str, template.pieces)) in ("", *_NICKNAMES) else _compiled(NAME, template)


@cache
def stock_formats() -> tuple[PatternFormat, ...]:
    named = ((name, text) for name, texts in SERVERS["formats"].items() for text in texts)
    return tuple(format for name, text in named for format in _compiled(name, read_template(text)))


def with_named_captures(format: PatternFormat, sample: pa.Array) -> PatternFormat:
    """Gives each of HAProxy's captured headers to the field that its values look like."""
    pattern = format.pattern
    columns = format.fitting(sample).columns if "<capture_" in pattern else {}
    captures = [name for name in columns if name.startswith("capture_")]
    for field in (field for field in FIELDS if captures and "looks" in FIELDS[field] and field not in columns):
        alike, best = max((count(columns[name], FIELDS[field]["looks"]), name) for name in captures)
        if alike > count(columns[best], "^[^-]") / 3:
            pattern = pattern.replace(f"<{best}>", f"<{field}>")
    return replace(format, pattern=re.sub(r"\?P<capture_\d+>", "?:", pattern))


def _compiled(title: str, template: Template) -> tuple[PatternFormat, ...]:
    """The format as given, then with any more fields after it."""
    pieces, names = template.pieces, _names(template)
    wanted, escapes_quotes = _wanted(names), template.escape in ("default", "json")
    groups, pattern, quoted, variables = set(wanted.values()), "", False, iter(names)
    for before, piece, following in zip(["", *pieces], pieces, [*pieces[1:], ""], strict=False):
        if isinstance(piece, str):
            pattern += _literal(piece)
            quoted ^= piece.count('"') % 2 == 1
        elif (name := next(variables)).endswith("}t") and name not in _SHAPES:
            pattern += _time_pattern(name[2:-2], groups)
        else:
            shape = _shape(name, quoted and escapes_quotes, quoted or not str(following).startswith(" "))
            if before == "" and pattern and name in _TARGETS:  # as in $host$request_uri
                shape = f"(?:/{shape}|-?)"
            group = wanted.pop(name, "capture" if name == "$capture" else None)
            pattern += f"(?P<{group}>{shape})" if group else f"(?:{shape})"
    timed = "ts" in groups or (
        {"day", "hour", "minute"} <= groups and groups & {"year", "short_year"} and groups & {"month", "month_name"}
    )
    if not timed or not groups & {"client_ip", "forwarded_for"} or not groups & {"request", "url", "path"}:
        raise UserError("ingest.log_format needs a client, a date with a time, and a request, as in '%h %t \"%r\"'.")
    pattern = re.sub("<capture>", lambda match: f"<capture_{match.start()}>", pattern)
    start = "^" + re.sub(r"^(\\x20|\\x09)+|(\\x20|\\x09|\\x0a)+$", "", pattern)  # lines are trimmed
    sign = max((piece.strip() for piece in pieces if isinstance(piece, str)), key=len)
    ends = ("$", r"(?:\s.*)?$")
    return tuple(PatternFormat(title, start + end, BY_NAME.get(template.escape), _with_time, sign) for end in ends)


def _names(template: Template) -> list[str]:
    """The variables in order. A request's end time is used only if its start time is not logged."""
    names = [piece.name for piece in template.pieces if isinstance(piece, Variable)]
    if any(name == "%t" or name.startswith("%{begin:") for name in names):
        names = ["$end_time" if name.startswith("%{end:") else name for name in names]
    return [re.sub(r"\{(?:begin|end):", "{", name).replace("%{}t", "%t") for name in names]


def _wanted(names: list[str]) -> dict[str, str]:
    """Maps the best variable for each field to that field."""
    best = {field: next((name for name in choices if name in names), None) for field, choices in _VARIABLES.items()}
    if not best["client_ip"] and not best["forwarded_for"]:
        best["client_ip"] = next(filter(_OWN_CLIENT.fullmatch, names), None)
    if best["url"]:  # $args is then the query that the server rewrote it to
        best["query"] = None
    return {name: field for field, name in best.items() if name}


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)


def _shape(name: str, escaped_quotes: bool, may_hold_spaces: bool) -> str:
    text = r'(?:[^"\\]|\\.)*?' if escaped_quotes else ".*?"
    if name == "%q":
        return rf"(?:\?{text})?"
    return _SHAPES.get(name) or (text if may_hold_spaces or name in _FREE_TEXT else _LIST)


def _time_pattern(strftime: str, groups: set[str]) -> str:
    """Adds the parts that it captures to `groups`. If a part is logged twice, the first is used."""
    for short, long in VARIABLES["time_shorthand"].items():
        strftime = re.sub(short, long, strftime)
    pattern = ""
    for code, literal in re.findall(r"%(.)|([^%]+)", strftime):
        if code and code not in _TIME_PARTS:
            raise UserError(f"ingest.log_format has %{code} in a time, which TS-Finder cannot read.")
        part, shape = _TIME_PARTS.get(code, ("", _literal(literal)))
        pattern += f"(?P<{part}>{shape})" if part and part not in groups else f"(?:{shape})"
        groups.add(part)
    return pattern


def _with_time(columns: Columns) -> Columns:
    """Writes the parts of a time out in a form that times.py reads."""
    parts = {
        part: pc.ascii_trim(columns.pop(part), " ")
        for part, _ in _TIME_PARTS.values()
        if part != "ts" and part in columns
    }

    def joined(*pieces: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*pieces, "")

    if "ts" in columns:
        if "fraction" in parts:
            whole_seconds = pc.match_substring_regex(columns["ts"], r"^\d{9,10}$")
            columns["ts"] = pc.if_else(whole_seconds, joined(columns["ts"], ".", parts["fraction"]), columns["ts"])
        return columns
    year = parts["year"] if "year" in parts else joined("20", parts["short_year"])
    day = (
        (year, "-", parts["month"], "-", parts["day"])
        if "month" in parts
        else (parts["day"], "/", parts["month_name"], "/", year)
    )
    clock = (parts["hour"], ":", parts["minute"], ":", parts.get("second", "00"), ".", parts.get("fraction", "0"))
    zone = parts.get("zone", parts.get("zone_name", ""))
    return columns | {"ts": joined(*day, " ", *clock, parts.get("half", ""), " ", zone)}
