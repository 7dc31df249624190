"""The W3C extended format, as IIS and CloudFront write it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.config import MappedField
from tsfinder.logs.formats.base import SERVERS, Directives, Fields, Part, Refused, count, matching
from tsfinder.logs.formats.delimited import cells
from tsfinder.logs.formats.keys import Keys, plain

Layouts = Sequence[tuple[int, str]]
"""The offset and text of every `#Fields` line in a file."""

_SHAPE = r"\d\d:\d\d"
_CLOUDFRONT = r"^\d{4}-\d\d-\d\d\t[\d:]{8}\t[A-Z]{3}\d[\w-]*\t\d+\t"
_MOST_LAYOUTS = 16


def implied_layouts(sample: pa.Array) -> Layouts:
    """The `#Fields` lines that CloudFront's lines had, if these are some."""
    widths = pc.unique(pc.count_substring(matching(sample, _CLOUDFRONT), "\t")).to_pylist()[:_MOST_LAYOUTS]
    names = SERVERS["cloudfront"]["fields"].split()
    return [(0, " ".join((names + ["-"] * width)[: width + 1])) for width in widths if width > names.index("sc-status")]


class W3c:
    def __init__(self, layouts: Layouts, sample: pa.Array, mapping: Mapping[MappedField, str]) -> None:
        self._mapping = mapping
        data = matching(sample, "^[^#]")
        self._quoted = count(data, r'\s"') > len(data) / 2  # IIS does not quote, so there a quote is the visitor's
        self._sample = self._tokens(data[:50]).to_pylist()
        numbers: dict[str, int] = {}
        self._offsets = np.array([offset for offset, _ in layouts])
        self._declared = np.array([numbers.setdefault(text, len(numbers)) for _, text in layouts])
        self._layouts = [text.split() for text in numbers]
        self.name = "cloudfront" if any("x-edge-location" in names for names in self._layouts) else "iis_w3c"

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Part]:
        directive = flags(pc.starts_with(lines, "#"))
        yield Directives(rows[directive])
        timed = flags(pc.match_substring_regex(lines, _SHAPE)) & ~directive
        lines, rows = lines.filter(timed), rows[timed]
        tokens = self._tokens(lines)
        counts = np.asarray(pc.list_value_length(tokens))
        declared = self._declared[(np.searchsorted(self._offsets, rows) - 1).clip(0)]
        fitting = counts == np.array([len(names) for names in self._layouts])[declared]
        waiting = ~fitting
        for number in np.unique(declared[fitting]):
            in_layout = fitting & (declared == number)
            yield self._fields(self._layouts[number], tokens.filter(in_layout), rows[in_layout])
        # In files that were joined or repaired, a line may follow another #Fields line than the one before it.
        # Such a line has a valid status in that layout's status column, unlike one that was merely cut short.
        for names in self._layouts[:_MOST_LAYOUTS]:
            in_layout = waiting & (counts == len(names))
            if in_layout.any() and "sc-status" in names:
                status = pc.list_element(tokens.filter(in_layout), names.index("sc-status"))
                in_layout[in_layout] = flags(pc.match_substring_regex(status, r"^\d{3}$"))
                waiting &= ~in_layout
                yield self._fields(names, tokens.filter(in_layout), rows[in_layout])
        dated = flags(pc.match_substring_regex(lines, r"^\d{4}-\d\d-\d\d\s"))
        yield Refused(rows[waiting & dated], "the line has not as many values as any #Fields line names")

    def _tokens(self, lines: pa.Array) -> pa.Array:
        if self._quoted:
            rows = (cells(line, "\t" if "\t" in line else " ") or [] for line in lines.to_pylist())
            return pa.array(rows, pa.list_(pa.string()))
        tabbed = pc.match_substring(lines, "\t")
        return pc.if_else(tabbed, pc.split_pattern(lines, "\t"), pc.ascii_split_whitespace(lines))

    def _fields(self, names: list[str], tokens: pa.Array, rows: Ints) -> Fields | Refused:
        sample = [dict(zip(names, row, strict=True)) for row in self._sample if len(row) == len(names)]
        mapping = {field: key for field, key in self._mapping.items() if plain(key) in map(plain, names)}
        keys = Keys(sample or [dict.fromkeys(names)], mapping)
        positions = keys.positions(names)
        if "date" not in positions or keys.lacking(positions):
            return Refused(rows, "#Fields must have date, time, c-ip and cs-uri-stem, unless ingest.fields names them")
        columns = {field: pc.list_element(tokens, position) for field, position in positions.items()}
        return keys.fields(rows, columns, positions)
