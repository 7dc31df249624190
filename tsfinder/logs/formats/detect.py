"""Choosing a file's envelopes and formats from a sample of its lines."""

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.config import Ingest
from tsfinder.logs.formats import ncsa
from tsfinder.logs.formats.aws_alb import AWS_ALB
from tsfinder.logs.formats.base import Envelope, Format, Formats, matching
from tsfinder.logs.formats.custom import custom_formats, stock_formats, with_named_captures
from tsfinder.logs.formats.delimited import Delimited
from tsfinder.logs.formats.envelopes import find_envelope
from tsfinder.logs.formats.keyed_lines import SYNTAXES, KeyedLines
from tsfinder.logs.formats.pattern import PatternFormat
from tsfinder.logs.formats.w3c import Layouts, W3c, implied_layouts

MAX_ENVELOPES = 6


def detect(sample: pa.Array, settings: Ingest, layouts: Layouts) -> Formats:
    envelopes: list[Envelope] = []
    while True:
        trimmed = matching(pc.ascii_trim(sample, " \t"), ".")
        envelope = find_envelope(sample, settings.fields) if len(envelopes) < MAX_ENVELOPES else None
        if not envelope or _is_read_as_it_is(trimmed, settings):
            return Formats(tuple(envelopes), _records(trimmed, settings, layouts or implied_layouts(trimmed)))
        envelopes.append(envelope)
        sample = envelope.opened(sample).drop_null()


def _is_read_as_it_is(sample: pa.Array, settings: Ingest) -> bool:
    """The user's own format, or a table's first column, may look like an envelope."""
    table = Delimited.find(sample, settings.fields)
    given = custom_formats(settings.log_format)
    return any(len(format.fitting(sample).rows) for format in given) or bool(table and table.keys.describe_requests)


def _records(sample: pa.Array, settings: Ingest, layouts: Layouts) -> tuple[Format, ...]:
    """The formats to try on each line, best first. The later ones catch a change of format within the file."""
    usual = (*ncsa.strict(sample), AWS_ALB)
    fits: dict[PatternFormat, int] = {}
    for format in (*usual, *stock_formats()):
        fits[format] = 0 if len(sample) in fits.values() else len(format.fitting(sample).rows)
    given = tuple(with_named_captures(format, sample) for format in custom_formats(settings.log_format))
    # If the user's format fits best, try no other: one might accept a damaged line and misread it.
    if given and max(len(format.fitting(sample).rows) for format in given) >= max(1, *fits.values()):
        return given
    if not layouts and not any(fits.values()) and (table := Delimited.find(sample, settings.fields)):
        return (table,)
    seen = {format.name for format in fits if fits[format]}
    stock = {format: with_named_captures(format, sample) for format in stock_formats() if format.name in seen}
    ranked = sorted((*usual, *stock), key=lambda format: -fits[format])
    return (
        *given,
        *([ncsa.MISPLACED_AGENT] if ncsa.agent_is_misplaced(sample) else []),
        ncsa.PlainCombined(),
        *(stock.get(format, format) for format in ranked),
        *(KeyedLines(syntax, sample, settings.fields) for syntax in SYNTAXES),
        *([W3c(layouts, sample, settings.fields)] if layouts else []),
        ncsa.RUN_TOGETHER,
        *ncsa.LENIENT,
    )
