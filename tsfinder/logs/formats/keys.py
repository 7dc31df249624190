"""Which key of a record, or column of a table, holds which field."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints
from tsfinder.config import MappedField
from tsfinder.logs.addresses import PRIVATE, as_ip, within, without_port
from tsfinder.logs.formats.base import FIELDS, Fields, Part, Refused
from tsfinder.logs.formats.escapes import AKAMAI, CLOUDFRONT, IIS, PERCENT, unescaped
from tsfinder.logs.optional import NAMES, UNITS

Record = dict[str, Any]
"""Nested keys are joined with dots."""
Texts = dict[str, str | None]

_NEEDED = {"ts": {"ts", "date"}, "client_ip": {"client_ip"}, "url": {"request", "url", "path"}}
_MOST_WRAPPERS, _DEEPEST = 20, 5
_METHOD = "^(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|PURGE|TRACE|CONNECT)$"
_MAY_BE_CLIENT = {"host", "src", "source", "address", "addr", "peer"}
_NOT_CLIENT = re.compile("upstream|backend|server|dest|dst|local|target|origin|node|pod|header|^sip$|^host.")


@lru_cache(maxsize=10_000)
def plain(key: str) -> str:
    """A key without case or punctuation: `cs(Referer)`, `remoteAddr` and `Client IP` all find their aliases."""
    return re.sub(r"[\W_]+", "", key.lower())


_ALIASES = {
    field: [[*map(plain, alias.split("+"))] for alias in names["keys"]] for field, names in (FIELDS | NAMES).items()
}
"""An alias is a plain key, and any others that must be beside it."""


class Keys:
    """How one log names its fields, as `ingest.fields` and a sample of its records show."""

    def __init__(self, sample: Sequence[Record], mapping: Mapping[MappedField, str]) -> None:
        seen = list({key: None for record in sample for key in record})
        self._mapping, self._wrappers = {str(field): key for field, key in mapping.items()}, [""]
        if _missing(self.holders(seen)):
            self._wrappers = _wrappers(seen)
        held = self.holders(seen)
        self._header_is_client = False
        if "client_ip" not in held and "client_ip" not in mapping:
            self._find_client(sample, seen, held.get("forwarded_for", []))
        self.logged = frozenset(self.holders(seen))
        self.suffice = not self.lacking(self.logged)
        # A shipper's record also has a time, a host and a path: those of the log file.
        self.describe_requests = self.suffice and bool(held.keys() & {"client_ip", "status", "method", "request"})
        self.present = {plain(key.removeprefix(wrapper)) for wrapper in self._wrappers for key in seen}
        agents = [str(record.get(key)) for key in held.get("user_agent", ()) for record in sample]
        percent = sum(bool(re.search("%(?:25)?20", agent)) and " " not in agent for agent in agents)
        self._percent_encoded = percent > sum(" " in agent or "+(" in agent for agent in agents)

    def holders(self, keys: Sequence[str]) -> dict[str, list[str]]:
        """For each field that a record with these keys has, the keys that may hold it. A mapped key holds no other."""
        mapped = self._mapping.keys()
        overruled = set(mapped).union(*(rivals for rivals in (_NEEDED["url"], UNITS) if mapped & set(rivals)))
        found: dict[str, list[str]] = defaultdict(list)
        for wrapper in self._wrappers:
            inside = {plain(key.removeprefix(wrapper)): key for key in reversed(keys) if key.startswith(wrapper)}
            for field, key in self._mapping.items():
                found[field] += [inside[plain(key)]] if plain(key) in inside else []
            taken = {key for field in mapped for key in found[field]}
            for field in _ALIASES.keys() - overruled:
                known = (inside[a[0]] for a in _ALIASES[field] if a[0] in inside and inside.keys() >= set(a))
                found[field] += [key for key in known if key not in taken]
        return {field: held_by for field, held_by in found.items() if held_by}

    def positions(self, header: Sequence[str]) -> dict[str, int]:
        return {field: header.index(held_by[0]) for field, held_by in self.holders(header).items()}

    def lacking(self, fields: Collection[str]) -> str | None:
        """Why a record with only these fields is not a request, or None if it is one."""
        absent = _missing({*fields, "client_ip"} if self._header_is_client and "forwarded_for" in fields else fields)
        if wrong := [name for need in absent for name in _NEEDED[need] if name in self._mapping]:
            return f"no key or column is named {self._mapping[wrong[0]]!r}; correct ingest.fields.{wrong[0]}"
        return f"no key or column is known for {' or '.join(absent)}; name it in ingest.fields" if absent else None

    def parts(self, rows: Ints, results: Iterable[Texts | str], logged: Collection[str]) -> Iterator[Part]:
        """From each row's fields, or the reason why it has none."""
        refused, kept = defaultdict(list), {}
        for row, result in zip(rows.tolist(), results, strict=True):
            if isinstance(result, str):
                refused[result].append(row)
            else:
                kept[row] = result
        yield from (Refused(np.array(offsets), reason) for reason, offsets in refused.items())
        if kept:
            names = set(logged).union(*kept.values())
            columns = {name: pa.array([texts.get(name) for texts in kept.values()], pa.string()) for name in names}
            yield self.fields(np.array(list(kept)), columns, logged)

    def fields(self, rows: Ints, columns: dict[str, pa.Array], logged: Iterable[str]) -> Fields:
        """With the time in one piece, and the server's escaping undone, which its fields keep in any export."""
        if "date" in columns:
            columns["ts"] = _dated(columns.get("ts", columns["date"]), columns.pop("date"))
        if "zone" in columns and "ts" in columns:
            columns["ts"] = _zoned(columns["ts"], columns.pop("zone"))
        if (request := columns.get("request")) is not None:  # Logstash calls the URL so, and Fastly the method
            if not {"url", "path"} & columns.keys():
                columns["url"] = pc.if_else(pc.starts_with(request, "/"), request, None)
            columns.setdefault("method", pc.if_else(_matches(request, _METHOD), request, None))
        w3c, edge = "cip" in self.present, any(key.startswith("xedge") for key in self.present)
        if (w3c and edge) or (self._percent_encoded and self.present & {"cip", "requestip"}):
            w3c, escapes = True, CLOUDFRONT
        else:
            escapes = AKAMAI if "cliip" in self.present else PERCENT if self._percent_encoded else IIS if w3c else {}
        columns |= {name: unescaped(columns[name], *escapes[name]) for name in escapes.keys() & columns.keys()}
        if w3c and "ts" in columns:
            columns["ts"] = pc.replace_substring_regex(columns["ts"], r"^(\d{4}-\S+ [\d:.]+)$", r"\1Z")  # always UTC
        return Fields(rows, columns, frozenset(logged) - {"date", "zone", "request_source"})

    def _find_client(self, sample: Sequence[Record], seen: list[str], forwarded: list[str]) -> None:
        """By its values. Anyone can send X-Forwarded-For, so that stands in only where nothing else could."""
        texts = defaultdict(list)
        for key, value in (pair for record in sample for pair in record.items() if isinstance(pair[1], str)):
            texts[key].append(without_port(value))
        possible = (key for key in seen if key not in forwarded and not _NOT_CLIENT.search(plain(key)))
        keys = [key for key in possible if sum(bool(as_ip(text)) for text in texts[key]) > len(sample) / 2]
        named = [key for key in keys if plain(key.rpartition(".")[2]) in _MAY_BE_CLIENT]
        varied = [key for key in keys if len({t for t in texts[key] if as_ip(t) and not within(t, PRIVATE)}) > 1]
        if len(likely := varied or named) == 1:
            self._mapping["client_ip"] = likely[0]
        sent = sum(any(record.get(key) not in (None, "", "-") for key in forwarded) for record in sample)
        self._header_is_client = not keys and sent > len(sample) / 2


def _missing(fields: Collection[str]) -> list[str]:
    """The fields that a request needs, and that none of these gives."""
    return [name for name, any_of in _NEEDED.items() if any_of.isdisjoint(fields)]


def _wrappers(keys: Sequence[str]) -> list[str]:
    """The object that holds a request's fields, such as `_source.`, and then each object around it."""

    def outer(key: str) -> list[str]:
        return [key[: dot.end()] for dot in islice(re.finditer(r"(?<=[A-Za-z])\.", key), _DEEPEST)][::-1]

    def worth(wrapper: str) -> int:
        inside = {plain(key.removeprefix(wrapper)) for key in keys if key.startswith(wrapper)}
        fields = {field for field, aliases in _ALIASES.items() if any(map(inside.issuperset, aliases))}
        return len(fields) if len(fields) > 2 and len(_missing(fields)) < len(_NEEDED) else 0

    common = Counter(wrapper for key in keys for wrapper in outer(key) if not _NOT_CLIENT.search(plain(wrapper)))
    best = max((wrapper for wrapper, _ in common.most_common(_MOST_WRAPPERS)), key=worth, default="")
    return [*outer(best), ""] if worth(best) else [""]


def _dated(time: pa.Array, date: pa.Array) -> pa.Array:
    """Joins a date column and a time column.

    Log Parser and spreadsheets add 00:00 to a date, and a dummy day to a time, so those are removed. A column named
    `time` may also hold a duration, and is then ignored.
    """
    time = pc.replace_substring_regex(time, r"^(?:1899-12-3[01]|(?:1900|1970|2000)-01-01)[T ]", "")
    day = pc.replace_substring_regex(date, r"[T ]00:00(?::00(?:\.0+)?)?$", "")
    whole = pc.if_else(_matches(time, r":|^\d{9}"), time, date)
    return pc.if_else(_matches(time, r"^\d\d?:"), pc.binary_join_element_wise(day, time, " "), whole)


def _zoned(time: pa.Array, zone: pa.Array) -> pa.Array:
    applies = pc.and_(_matches(time, r":\d\d:\d\d(?:\.\d+)?$"), _matches(zone, r"^(?:[+-]\d\d:?\d\d|UTC|GMT)$"))
    return pc.if_else(applies, pc.binary_join_element_wise(time, zone, " "), time)


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.fill_null(pc.match_substring_regex(texts, pattern), False)
