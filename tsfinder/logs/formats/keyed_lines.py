"""Logs whose every line names its own fields: JSON and LTSV."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.config import MappedField
from tsfinder.logs.formats import json_lines
from tsfinder.logs.formats.base import SERVERS, Directives, Part, matching
from tsfinder.logs.formats.escapes import backslashed
from tsfinder.logs.formats.keys import Keys, Record, Texts, plain

NOT_ACCESS = "the record is from another logger than the access log"

_BRACKETS = r"^(?:[\[{]|[\]}],?)$"


def _ltsv_record(line: str) -> Record:
    pairs = (cell.partition(":") for cell in line.split("\t"))
    return {label: backslashed(value) if "\\" in value else value for label, _, value in pairs}


SYNTAXES: dict[str, tuple[str, Callable[[str], Record | str]]] = {
    "json": (json_lines.OPENING, json_lines.read_record),
    "ltsv": (r"^[\w.-]+:[^\t]*\t[\w.-]+:", _ltsv_record),
}
"""How a line opens, and the function that gives its record or why it has none."""


class KeyedLines:
    def __init__(self, syntax: str, sample: pa.Array, mapping: Mapping[MappedField, str]) -> None:
        self._opening, self._read = SYNTAXES[syntax]
        records = map(self._read, matching(sample, self._opening).to_pylist())
        self.sample = [record for record in records if isinstance(record, dict)]
        self.keys = Keys(self.sample, mapping)
        signed = (name for name, keys in SERVERS["signatures"].items() if self.keys.present >= set(map(plain, keys)))
        self.name = next(signed, syntax)
        # Caddy logs every header that was sent, and only those.
        self._logged = self.keys.logged.union(("referrer", "user_agent") if self.name == "caddy_json" else ())

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Part]:
        brackets = flags(pc.match_substring_regex(lines, _BRACKETS))
        yield Directives(rows[brackets])
        fitting = flags(pc.match_substring_regex(lines, self._opening)) & ~brackets
        layout, records = lru_cache(1000)(self._layout), map(self._read, lines.filter(fitting).to_pylist())
        results = (each if isinstance(each, str) else _fields(each, layout(tuple(each))) for each in records)
        yield from self.keys.parts(rows[fitting], results, self._logged)

    def _layout(self, keys: tuple[str, ...]) -> dict[str, list[str]] | str:
        """The keys that hold each field, or why the record is not a request. Servers log other messages too."""
        holders = self.keys.holders(keys)
        has_response = "status" in holders  # then an absent key is a missing value, not another kind of message
        return self.keys.lacking(self._logged.union(holders) if has_response else holders) or holders


def _fields(record: Record, holders: dict[str, list[str]] | str) -> Texts | str:
    if str(record.get("logger")).startswith(("http.log.error", "http.handlers.")):  # Caddy repeats the request
        return NOT_ACCESS
    if isinstance(holders, str):
        return holders
    fields: Texts = {}
    for field, keys in holders.items():
        for key in keys:
            if isinstance(value := record[key], list):  # a header that may be sent more than once
                value = ", ".join(map(str, value if field == "forwarded_for" else value[:1]))
            fields[field] = None if value is None else str(value)
            if value not in (None, "", "-"):
                break
    return fields
