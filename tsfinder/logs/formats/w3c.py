"""The W3C extended format, as IIS and CloudFront write it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.config import MappedField
from tsfinder.logs.formats import keys
from tsfinder.logs.formats.base import Directives, Fields, Part, Refused
from tsfinder.logs.formats.escapes import Unescape, unescaped

_SHAPE = r"\d\d:\d\d"
_MOST_LAYOUTS = 16
_CLOUDFRONT: dict[str, Unescape] = {
    "user_agent": lambda text: unquote(unquote(text)),  # encoded once or twice, by the file's age
    "path": lambda text: text.replace("%25", "%"),
    **dict.fromkeys(("query", "referrer", "forwarded_for"), unquote),
}


class W3c:
    def __init__(self, layouts: Sequence[tuple[int, str]], mapping: Mapping[MappedField, str]) -> None:
        """`layouts` are the offset and text of every `#Fields` line in the file."""
        self._mapping = mapping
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
        tabbed = pc.match_substring(lines, "\t")
        tokens = pc.if_else(tabbed, pc.split_pattern(lines, "\t"), pc.ascii_split_whitespace(lines))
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

    def _fields(self, names: list[str], tokens: pa.Array, rows: Ints) -> Fields | Refused:
        plain = set(map(keys.plain, names))
        positions = keys.positions(
            names, {field: key for field, key in self._mapping.items() if keys.plain(key) in plain}
        )
        if "date" not in positions or keys.lacking(positions):
            return Refused(rows, "#Fields must have date, time, c-ip and cs-uri-stem")
        columns = {field: pc.list_element(tokens, position) for field, position in positions.items()}
        return decoded(keys.as_fields(rows, columns, positions), plain)


def decoded(fields: Fields, plain_keys: Iterable[str]) -> Fields:
    """Undoes W3C's escaping, which its fields keep when they are exported as JSON or a table."""
    present, columns = set(plain_keys), dict(fields.columns)
    if "cip" not in present or "ts" not in columns:
        return fields
    if any(key.startswith("xedge") for key in present):
        for name in _CLOUDFRONT.keys() & columns.keys():
            columns[name] = unescaped(columns[name], _CLOUDFRONT[name], "%")
    else:
        for name in {"user_agent", "forwarded_for", "client_ip"} & columns.keys():
            text = columns[name]
            columns[name] = pc.if_else(pc.match_substring(text, " "), text, pc.replace_substring(text, "+", " "))
    columns["ts"] = pc.replace_substring_regex(columns["ts"], r"^(\d{4}-\S+ [\d:.]+)$", r"\1Z")  # always UTC
    return Fields(fields.rows, columns, fields.logged)
