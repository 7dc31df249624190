"""The fields that only some logs have: response time, cache status, ASN, country, JA4 and request id."""

import re
from collections.abc import Callable, Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import map_distinct
from tsfinder.logs.formats.base import load
from tsfinder.schemas import OPTIONAL_FIELDS

NAMES = load("optional_fields")
UNITS = {field: names["unit"] for field, names in NAMES.items() if "unit" in names}

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "\xb5s": 1e6, "\u03bcs": 1e6, "ns": 1e9}
_DURATION = re.compile(rf"(?:(\d{{1,3}})m)?(\d+(?:\.\d+)?(?:[eE][+-]?\d+)?) ?({'|'.join(_PER_SECOND)})?", re.ASCII)
_LONGEST_SECONDS = 7 * 86_400
_TEXT = r"^.{1,200}$"


def read_optional(texts: Mapping[str, pa.Array], count: int) -> dict[str, pa.Array]:
    """The columns of OPTIONAL_FIELDS, from the text fields that the format has. A bad value becomes null."""
    found = {name: read(texts[name]) for name, read in READERS.items() if name in texts}
    if times := [_times(texts[name], unit) for name, unit in UNITS.items() if name in texts]:
        found["response_seconds"] = pc.coalesce(*times)
    return {name: found[name] if name in found else pa.nulls(count, kind) for name, kind in OPTIONAL_FIELDS.items()}


def _times(texts: pa.Array, unit: str) -> pa.Array:
    if unit and pc.all(pc.match_substring_regex(texts, r"^\d{1,18}(?:\.\d+)?$")).as_py():
        seconds = pc.divide(texts.cast(pa.float64()), _PER_SECOND[unit])
    else:
        seconds = map_distinct(texts, partial(_seconds, unit), pa.float64())
    return pc.if_else(pc.less_equal(seconds, _LONGEST_SECONDS), seconds, None)


def _seconds(unit: str, text: str | None) -> float | None:
    """nginx lists a time for each upstream server that it tried, and Go writes `1m2.5s`."""
    parts = [_DURATION.fullmatch(part) for part in re.split(", | : ", text or "") if part != "-"]
    known = [60 * int(p[1] or 0) + float(p[2]) / _PER_SECOND[p[3] or unit] for p in parts if p and (p[3] or unit)]
    return round(sum(known), 9) if known and len(known) == len(parts) else None


def _asn(text: str | None) -> int | None:
    match = re.fullmatch(r"(?:AS)?(\d{1,10})(?:\.0| \D.*)?", text or "", re.ASCII | re.IGNORECASE)
    return int(match[1]) if match and 0 < int(match[1]) < 2**32 else None


def _country(text: str | None) -> str | None:
    """XX and ZZ stand for an unknown country."""
    return text.upper() if text and re.fullmatch("(?!xx|zz)[a-z]{2}", text, re.ASCII | re.IGNORECASE) else None


def _cache_status(text: str | None) -> str | None:
    """Google Cloud logs only whether it was a hit."""
    return {"true": "HIT", "false": "MISS"}.get(text.lower(), text) if text and re.match(_TEXT, text) else None


def _matching(pattern: str, texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)


READERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "cache_status": lambda texts: map_distinct(texts, _cache_status, pa.string()),
    "asn": lambda texts: map_distinct(texts, _asn, pa.int64()),
    "country": lambda texts: map_distinct(texts, _country, pa.string()),
    "ja4": partial(_matching, r"^\w{10}_\w{1,40}_\w{1,40}$"),
    "request_id": partial(_matching, _TEXT),
}
