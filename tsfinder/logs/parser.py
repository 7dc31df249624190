"""Parsing a block of lines, so that each one is a request, a reject, a blank or a directive."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags
from tsfinder.config import Ingest
from tsfinder.logs.formats.base import Directives, Fields, Formats, Refused
from tsfinder.logs.lines import MAX_LINE, split
from tsfinder.logs.records import normalise

REJECT_TEXT = 2000
"""Characters of a rejected line that are kept."""

UNKNOWN_FORMAT = "the line fits no known format"
TOO_LONG = f"the line is longer than {MAX_LINE:,} bytes"

_BLANK = r'^[\s,;|"\x1a]*$'  # a spreadsheet writes an empty row as separators


@dataclass(frozen=True)
class Parsed:
    lines: int
    requests: pa.Table
    """In the order of the lines."""
    rejects: pa.Table
    """offset, reason and text."""
    blanks: int
    directives: int
    undecodable: int
    formats: Counter[str]
    """How many lines each format parsed."""
    logged: frozenset[str]


def parse(block: bytes, first_offset: int, formats: Formats, settings: Ingest) -> Parsed:
    """`first_offset` is the number of lines in the log before this block."""
    lines, undecodable = split(block, settings.encoding)
    offsets = np.arange(first_offset, first_offset + len(lines))
    too_long = np.asarray(pc.binary_length(lines)) > MAX_LINE
    blank = flags(pc.match_substring_regex(lines, _BLANK)) & ~too_long
    waiting = ~blank & ~too_long
    trimmed = formats.opened(lines if waiting.all() else pc.if_else(waiting, lines, None))
    absorbed = waiting & flags(trimmed.is_null())
    waiting &= ~absorbed

    cut: list[Fields] = []
    refused = [Refused(offsets[too_long], TOO_LONG)]
    directives, used = int(absorbed.sum()), Counter[str]()
    for format in formats.records:
        if not waiting.any():
            break
        for part in list(format.cut(trimmed.filter(waiting), offsets[waiting])):
            waiting[part.rows - first_offset] = False
            if isinstance(part, Directives):
                directives += len(part.rows)
            elif isinstance(part, Refused):
                refused.append(part)
            else:
                cut.append(part)
                used[format.name] += len(part.rows)
    comment = waiting & flags(pc.starts_with(trimmed, "#"))
    refused.append(Refused(offsets[waiting & ~comment], UNKNOWN_FORMAT))

    nothing = Fields(offsets[:0], {}, frozenset())
    records = pa.concat_tables(normalise(fields, settings) for fields in cut or [nothing])
    records = records.sort_by("offset") if len(cut) > 1 else records
    faulty = records["reason"].is_valid()
    rejects = pa.concat_tables([records.select(["offset", "reason"]).filter(faulty), *map(_reasons, refused)])
    rejects = rejects.sort_by("offset")
    positions: Ints = np.asarray(rejects["offset"]) - first_offset
    return Parsed(
        lines=len(lines),
        requests=(records.filter(pc.invert(faulty)) if pc.any(faulty).as_py() else records).drop_columns("reason"),
        rejects=rejects.append_column("text", pc.utf8_slice_codeunits(lines.take(positions), 0, REJECT_TEXT)),
        blanks=int(blank.sum()),
        directives=directives + int(comment.sum()),
        undecodable=undecodable,
        formats=used,
        logged=frozenset().union(*(fields.logged for fields in cut)),
    )


def _reasons(refused: Refused) -> pa.Table:
    return pa.table({"offset": refused.rows, "reason": pa.repeat(refused.reason, len(refused.rows))})
