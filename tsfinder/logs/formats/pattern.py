"""Formats that one regular expression describes. RE2 runs it, in time linear in a line's length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.logs.formats.base import Fields, Part, Refused
from tsfinder.logs.formats.escapes import BY_NAME, Escape, unescaped

QUOTED = r'(?:[^"\\]|\\.)*'
"""The inside of a quoted field."""

Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class PatternFormat:
    name: str
    pattern: str
    """Its named groups are the fields."""
    escape: Escape | None = BY_NAME["default"]
    finish: Callable[[Columns], Columns] | None = None
    """Turns groups into fields, where they are not the same."""
    sign: str = '"'
    """Text that every such line has. Looking for it costs far less than compiling the pattern."""

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Fields]:
        if not len(lines) or self.sign.encode() not in lines.buffers()[2].to_pybytes():
            return
        groups = pc.extract_regex(lines, self.pattern)
        matched = groups.is_valid()
        if groups.null_count == len(lines):
            return
        groups = groups.filter(matched)
        columns = {field.name: groups.field(field.name) for field in groups.type}
        if self.escape:
            columns = {name: unescaped(column, *self.escape) for name, column in columns.items()}
        if self.finish:
            columns = self.finish(columns)
        yield Fields(rows[flags(matched)], columns, frozenset(columns))

    def fitting(self, sample: pa.Array) -> Fields:
        return next(self.cut(sample, np.arange(len(sample))), Fields(np.arange(0), {}, frozenset()))


@dataclass(frozen=True)
class Refusal:
    """Rejects the lines that match, before a later format can misread them."""

    name: str
    """The reason."""
    pattern: str

    def cut(self, lines: pa.Array, rows: Ints) -> Iterator[Part]:
        yield Refused(rows[flags(pc.match_substring_regex(lines, self.pattern))], self.name)
