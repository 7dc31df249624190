"""Reading times, as microseconds since 1970 and the offset from UTC that they were written in."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import flags, map_distinct

MOMENT = pa.struct({"micros": pa.int64(), "offset": pa.int32()})

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS = range(1990, 2200)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?(?: ?(?P<half>[AP]M))?"
    r" ?(?P<zone>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?[0-5]\d)?)?(?:(?<=[\dM ]) ?(?P<name>[A-Z]{3,5}))?"
)
_DATES = (
    r"(?:[a-z]{3}, )?(?P<day>\d\d?)[/ -](?P<month>[a-z]{3})[a-z]{0,6}[/ -](?P<year>\d{4})[: ]",
    r"(?P<year>\d{4})[-/.]?(?P<month>\d\d?)[-/.]?(?P<day>\d\d?)[T _]",
    r"(?P<month>[a-z]{3})[a-z]{0,6} (?P<day>\d\d?),? (?P<year>\d{4}),? (?:@ )?",
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4}),? ",
    r"(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>\d{4}):(?=[\d:]{8} -0000)",  # cPanel, known by its colon and zone
)
_WRITTEN = [re.compile(date + _CLOCK, re.IGNORECASE | re.ASCII) for date in _DATES]
_ASCTIME = re.compile(r"[A-Z][a-z]{2} ([A-Z][a-z]{2}) +(\d\d?) ([\d:.]+(?: \S+)?) (\d{4})")
# A capital E is refused: it comes from a spreadsheet, which has rounded the number too far to give a time.
_NUMBER = re.compile(r"\d{9,19}(?:\.\d{1,12})?|\d\.\d{1,18}e\+?\d\d?", re.ASCII)
_WHOLE_SECONDS = r"(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_CLOCK_AT = {
    rf"^\d\d/[A-Za-z]{{3}}/\d{{4}}:{_WHOLE_SECONDS} [+-]\d{{4}}$": 12,
    rf"^[\d-]{{10}}[T ]{_WHOLE_SECONDS}Z$": 11,
}
"""The forms of Apache and W3C, and where the time of day starts in each."""
_MICROS_OF_DIGITS = np.array([36000, 3600, 0, 600, 60, 0, 10, 1]) * 1_000_000


def read_times(texts: pa.Array, zone: str, pattern: str | None) -> pa.StructArray:
    """A MOMENT for each text, or null. `zone` applies where the text has no offset."""
    local = ZoneInfo(zone)
    if texts.null_count == len(texts):
        return pa.nulls(len(texts), MOMENT)
    at = next((at for form, at in _CLOCK_AT.items() if flags(pc.match_substring_regex(texts, form)).all()), None)
    if pattern or at is None:
        return map_distinct(texts, lambda text: read_time(text, local, pattern), MOMENT)
    # Nearly every time is distinct, but there are few days. So parse each day once, and add the time of day.
    midnights = pc.binary_replace_slice(texts, at, at + 8, "00:00:00")
    days = map_distinct(midnights, lambda text: read_time(text, local, None), MOMENT)
    digits = np.frombuffer(pc.binary_slice(texts.cast(pa.binary()), at, at + 8).buffers()[2], np.uint8, 8 * len(texts))
    clock = (digits.reshape(-1, 8) - ord("0")) @ _MICROS_OF_DIGITS
    parts = [pc.add(days.field("micros"), clock), days.field("offset")]
    return pa.StructArray.from_arrays(parts, fields=list(MOMENT), mask=days.is_null())


def read_time(text: str | None, zone: ZoneInfo, pattern: str | None) -> tuple[int, int] | None:
    text = (text or "").strip("[] ")
    try:
        moment = _by_pattern(text, pattern) or (_counted(text) if _NUMBER.fullmatch(text) else _written(text, zone))
    except (ValueError, OverflowError):
        return None
    if moment is None or moment.year not in _YEARS:
        return None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return (moment - _EPOCH) // timedelta(microseconds=1), (moment.utcoffset() or timedelta()) // timedelta(seconds=1)


def _by_pattern(text: str, pattern: str | None) -> datetime | None:
    try:
        return datetime.strptime(text, pattern) if pattern else None
    except (ValueError, re.error):
        return None


def _counted(text: str) -> datetime:
    """Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a year in _YEARS."""
    seconds = Decimal(text)
    while seconds >= 10**11:
        seconds /= 1000
    return _EPOCH + timedelta(microseconds=int(seconds * 1_000_000))


def _written(text: str, zone: ZoneInfo) -> datetime | None:
    if asctime := _ASCTIME.fullmatch(text):
        text = asctime.expand(r"\1 \2 \4 \3")
    match = next(filter(None, (form.fullmatch(text) for form in _WRITTEN)), None)
    if not match:
        return None
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"].lower()) + 1
    hour, second = int(match["hour"]), int(match["second"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].upper() == "PM")
    micros = int((match["fraction"] or "").ljust(6, "0")[:6])
    second = 59 if second == 60 else second  # a leap second
    moment = datetime(int(match["year"]), month, int(match["day"]), hour, int(match["minute"]), second, micros)
    if match["name"] and not match["zone"]:  # CST and IST each stand for several zones
        readings = (moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
        return next((reading for reading in readings if reading.tzname() == match["name"].upper()), None)
    if not match["zone"]:
        return moment
    offset = match["zone"].upper().lstrip("ZUTCGM") or "+00"
    return moment.replace(tzinfo=datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo)
