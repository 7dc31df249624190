"""CSV and its relatives, with a header and one record a line."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from tsfinder.columns import Ints
from tsfinder.config import MappedField
from tsfinder.logs.formats.base import Directives, Part
from tsfinder.logs.formats.keys import Keys, Texts
from tsfinder.logs.optional import NAMES

HEADER_WITHIN = 30
"""The header must be among this many first lines. A spreadsheet may have a title above it."""

OTHER_HEADER = "a header with other columns than the first; keep each table in a file of its own"

_NULLS = frozenset(["NULL", "null", "\\N", "N/A", "n/a", "NA", "NaN", "None", "#N/A"])


@dataclass(frozen=True)
class Delimited:
    delimiter: str
    header: tuple[str, ...]
    keys: Keys
    name = "csv"

    @classmethod
    def find(cls, sample: pa.Array, mapping: Mapping[MappedField, str]) -> Self | None:
        """Takes the first line that names at least two known columns, optional ones aside, as the header."""
        for delimiter, header in headers(sample):
            if len(header) >= 2 and len(Keys([dict.fromkeys(header)], mapping).logged - NAMES.keys()) >= 2:
                rows = (cells(line, delimiter) or [] for line in sample.to_pylist())
                records = [dict(zip(header, row, strict=False)) for row in rows if _trimmed(row) != header]
                records = [record for record in records if len(record) == len(set(header))]
                return cls(delimiter, tuple(header), Keys(records or [dict.fromkeys(header)], mapping))
        return None

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Part]:
        positions, names = self.keys.positions(self.header), set(self.header) - {""}
        lacking = self.keys.lacking(positions)

        def read(line: str) -> Texts | str | None:
            if (values := cells(line, self.delimiter)) is None:
                return "a quoted cell does not end on its line"
            if (filled := tuple(_trimmed(values))) == self.header or line.startswith(("sep=", "#")):
                return None
            if len(names.intersection(values)) >= 3:
                return OTHER_HEADER
            if not len(filled) <= len(self.header) <= len(values):
                return f"the line does not have the header's {len(self.header)} cells"
            return lacking or {field: None if values[at] in _NULLS else values[at] for field, at in positions.items()}

        results = list(map(read, lines.to_pylist()))
        is_header = np.array([result is None for result in results], bool)
        yield Directives(rows[is_header])
        yield from self.keys.parts(rows[~is_header], filter(None, results), positions)


def headers(sample: pa.Array) -> Iterator[tuple[str, list[str]]]:
    """Each way to read one of the first lines as a header, with its delimiter."""
    for line in sample[:HEADER_WITHIN].to_pylist():
        for delimiter in ",;\t|" if not line.lstrip().startswith(("{", "[")) else "":
            yield delimiter, _trimmed(cells(line.lstrip("# "), delimiter) or [])


def cells(line: str, delimiter: str) -> list[str] | None:
    for escape in (None, "\\"):  # MySQL and Spark write a quote as \"
        with suppress(csv.Error):
            reader = csv.reader([line], delimiter=delimiter, escapechar=escape, strict=True, skipinitialspace=True)
            return [cell.strip() for cell in next(reader, [])]
    # Tab-separated files seldom quote, so a quote may be plain text.
    return [cell.strip() for cell in line.split("\t")] if delimiter == "\t" else None


def _trimmed(row: list[str]) -> list[str]:
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]
