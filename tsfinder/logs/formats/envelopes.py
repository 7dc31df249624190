"""What a container runtime, syslog, a shipper or a pretty-printer puts around each record of a log."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.config import MappedField
from tsfinder.logs.formats.base import Envelope, count, load, matching
from tsfinder.logs.formats.delimited import cells, headers
from tsfinder.logs.formats.json_lines import read_record
from tsfinder.logs.formats.keyed_lines import KeyedLines
from tsfinder.logs.formats.keys import plain

_KNOWN = load("envelopes")
_CARRIERS = set(map(plain, _KNOWN["carriers"]))
_ISO = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)"
_PREFIXES = {each["pattern"].replace("{iso}", _ISO): each.get("becomes", "") for each in _KNOWN["prefixes"].values()}
_CRI = rf"^{_ISO} (?P<stream>stdout|stderr) (?P<tag>[FP])(?: |$)"
_TIME = r"\d:\d\d:\d\d|\d{10}"
_INDENTED_KEY = r'^\s+"[^"]*"\s*:\s*[^\s{]'
_MOST_TRIES = 6
_BETWEEN_RECORDS = re.compile(r'[\s\[\]{},]*|\s*".*')


def find_envelope(sample: pa.Array, mapping: Mapping[MappedField, str]) -> Envelope | None:
    """The outermost one. Other programs' lines may outnumber the requests, so they have no say."""
    telling = pc.ascii_ltrim(matching(sample, r"\b(?:GET|POST|HEAD)\b") or sample, " \t")
    if count(telling, _CRI) > len(telling) / 2:
        return Envelope(_cri, joins_lines=True)
    if len(keys := matching(sample, _INDENTED_KEY)) > len(sample) / 4:
        # The records may be inside other objects, as in `{"records": [`.
        widths = sorted({len(line) - len(line.lstrip()) for line in keys.to_pylist()})[:_MOST_TRIES]
        inside = {width: KeyedLines("json", _indented(width, sample), mapping) for width in widths}
        usable = (width for width, lines in inside.items() if lines.keys.suffice or _json_carrier(lines))
        return Envelope(partial(_indented, next(usable, widths[0])), joins_lines=True)
    if prefix := next((prefix for prefix in _PREFIXES if count(telling, prefix) > len(telling) / 2), None):
        return Envelope(partial(_without, prefix))
    return _json_carrier(KeyedLines("json", sample, mapping)) or _table_carrier(sample)


def _without(prefix: str, lines: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.ascii_ltrim(lines, " \t"), prefix, _PREFIXES[prefix])


def _cri(lines: pa.Array) -> pa.Array:
    """Kubernetes' log files. A long line comes in pieces tagged P, and a last one tagged F."""
    inside = pc.replace_substring_regex(lines, _CRI, "")
    if not count(lines, r"^\S+ \w+ P "):
        return inside
    texts, unfinished = inside.to_pylist(), dict[str, list[int]]()
    for number, front in enumerate(pc.extract_regex(lines, _CRI).to_pylist()):
        if front:
            (pieces := unfinished.setdefault(front["stream"], [])).append(number)
            if front["tag"] == "F":
                _join(texts, unfinished.pop(front["stream"]), "".join(texts[piece] for piece in pieces))
    for pieces in unfinished.values():  # with its prefix it is rejected, and not read as a shorter line
        _join(texts, pieces, lines[pieces[0]].as_py())
    return pa.array(texts, pa.string())


def _indented(width: int, lines: pa.Array) -> pa.Array:
    """JSON with a key on each line. A record is the lines that are indented this far, after an opening brace."""
    texts, records, numbers = lines.to_pylist(), [], list[int]()
    for number, line in ((number, line) for number, line in enumerate(texts) if line and line.strip()):
        if line[:width].isspace():
            numbers.append(number)
        elif line.rstrip().endswith("{"):
            records.append(numbers := [number])
        else:
            numbers, texts[number] = [], None if _BETWEEN_RECORDS.fullmatch(line) else line
    for numbers in records:
        body = "".join(texts[number].strip() for number in numbers[1:])
        _join(texts, numbers, "{" + body + ("}" if body and not body.endswith(",") else ""))  # unless it was cut short
    return pa.array(texts, pa.string())


def _join(texts: list[str | None], numbers: list[int], record: str) -> None:
    for number in numbers:
        texts[number] = record if number == numbers[0] else None


def _json_carrier(lines: KeyedLines) -> Envelope | None:
    """A shipper's record, or Docker's, with the line under one key."""
    pairs = (pair for record in lines.sample for pair in record.items() if _is_carrier(pair[0]))
    timed = Counter(key for key, text in pairs if isinstance(text, str) and re.search(_TIME, text))
    if not timed or lines.keys.describe_requests:
        return None
    return Envelope(partial(_each, partial(_value, timed.most_common(1)[0][0])))


def _table_carrier(sample: pa.Array) -> Envelope | None:
    """A table with the line in one column."""
    untimed = (table for table in headers(sample) if not re.search(_TIME, "".join(table[1])))
    columns = ((*table, name) for table in untimed for name in table[1] if _is_carrier(name))
    carriers = (Envelope(partial(_each, partial(_cell, *column))) for column in islice(columns, _MOST_TRIES))
    return next((each for each in carriers if count(each.opened(sample), _TIME) >= len(sample) / 3), None)


def _is_carrier(key: str) -> bool:
    return " " not in key and plain(key.rpartition(".")[2]) in _CARRIERS


def _each(inside: Callable[[str], str | None], lines: pa.Array) -> pa.Array:
    return pa.array([line and inside(line) for line in lines.to_pylist()], pa.string())


def _value(key: str, line: str) -> str:
    text = record.get(key) if isinstance(record := read_record(line), dict) else None
    return text.rstrip("\r\n") if isinstance(text, str) else line


def _cell(delimiter: str, header: list[str], name: str, line: str) -> str | None:
    row = cells(line, delimiter) or []
    if len(row) < len(header) or any(row[len(header) :]):
        return line
    return None if row[: len(header)] == header else row[header.index(name)]
