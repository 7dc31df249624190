"""Choosing a file's formats from a sample of its lines."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tsfinder.config import Ingest
from tsfinder.logs.formats import ncsa
from tsfinder.logs.formats.aws_alb import AWS_ALB
from tsfinder.logs.formats.base import Fields, Format
from tsfinder.logs.formats.custom import custom_formats
from tsfinder.logs.formats.delimited import Delimited
from tsfinder.logs.formats.envelopes import Enveloped, find_envelope
from tsfinder.logs.formats.json_lines import JsonLines
from tsfinder.logs.formats.w3c import W3c


def detect(sample: pa.Array, settings: Ingest, layouts: Sequence[tuple[int, str]]) -> tuple[Format, ...]:
    """The formats to try on each line, best first. The later ones catch a change of format within the file.

    `layouts` are the offset and text of the file's `#Fields` lines.
    """
    unwrap = find_envelope(sample)
    if unwrap and not any(_fits(format, sample) for format in custom_formats(settings.log_format)):
        return tuple(Enveloped(format, unwrap) for format in _formats(unwrap(sample), settings, layouts))
    return _formats(sample, settings, layouts)


def _formats(sample: pa.Array, settings: Ingest, layouts: Sequence[tuple[int, str]]) -> tuple[Format, ...]:
    fits = {format: _fits(format, sample) for format in (*ncsa.STRICT, AWS_ALB)}
    given = custom_formats(settings.log_format)
    # If the user's format fits best, try no other: one might accept a damaged line and misread it.
    if given and max(_fits(format, sample) for format in given) >= max(1, *fits.values()):
        return given
    if not layouts and not any(fits.values()) and (table := Delimited.find(sample, settings.fields)):
        return (table,)
    return (
        *given,
        *([ncsa.MISPLACED_AGENT] if ncsa.agent_is_misplaced(sample) else []),
        ncsa.PlainCombined(),
        *sorted(fits, key=lambda format: -fits[format]),
        JsonLines(sample, settings.fields),
        *([W3c(layouts, settings.fields)] if layouts else []),
        ncsa.RUN_TOGETHER,
        *ncsa.LENIENT,
    )


def _fits(format: Format, sample: pa.Array) -> int:
    parts = format.cut(sample, np.arange(len(sample)))
    return sum(len(part.rows) for part in parts if isinstance(part, Fields))
