"""Choosing a file's formats from a sample of its lines."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tsfinder.config import Ingest
from tsfinder.logs.formats import ncsa
from tsfinder.logs.formats.base import Fields, Format


def detect(sample: pa.Array, settings: Ingest, layouts: Sequence[tuple[int, str]]) -> tuple[Format, ...]:
    """The formats to try on each line, best first. The others catch a change of format within the file."""
    ranked = sorted(ncsa.STRICT, key=lambda format: -_fits(format, sample))
    return (ncsa.PlainCombined(), *ranked, ncsa.RunTogether(), *ncsa.LENIENT)


def _fits(format: Format, sample: pa.Array) -> int:
    parts = format.cut(sample, np.arange(len(sample)))
    return sum(len(part.rows) for part in parts if isinstance(part, Fields))
