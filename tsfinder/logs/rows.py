"""Segments as rows of the requests, rejects and sources tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import constant
from tsfinder.config import Ingest, digest
from tsfinder.logs.ledger import FileSegment
from tsfinder.logs.parser import Parsed, parse
from tsfinder.logs.reader import read_run
from tsfinder.logs.tally import Tally
from tsfinder.schemas import REJECTS, REQUESTS


@dataclass
class Outcome:
    """Of reading one segment."""

    tally: Tally = field(default_factory=Tally)
    rejected_blocks: list[range] = field(default_factory=list)
    """Offsets of the blocks that held rejects: only those are parsed again for the rejects table."""


@dataclass(frozen=True)
class Reading:
    """How one site's lines are read in one batch."""

    settings: Ingest
    batch: int
    expired_before: date | None

    def requests(self, run: Sequence[FileSegment], report: Callable[[dict[Any, Outcome]], None]) -> Iterator[pa.Table]:
        """Rows of the requests table. At the end it reports an outcome for each segment's key."""
        outcomes = {segment.key: Outcome() for segment in run}
        for segment, offset, block in read_run(run):
            parsed, outcome = self._parse(segment, offset, block, None), outcomes[segment.key]
            outcome.tally += Tally.of(parsed)
            if len(parsed.rejects):
                outcome.rejected_blocks.append(range(offset, offset + parsed.lines))
            yield self._keyed(parsed.requests, segment, REQUESTS.schema)
        report(outcomes)

    def rejects(
        self, run: Sequence[FileSegment], blocks: dict[Any, list[range]], undated: date | None
    ) -> Iterator[pa.Table]:
        """Rows of the rejects table. A reject with no request near it gets the date `undated`."""
        for segment, offset, block in read_run(run):
            if any(offset in offsets for offsets in blocks[segment.key]):
                rejects = self._parse(segment, offset, block, undated).rejects
                rejects = rejects.append_column("line_number", pc.add(rejects["offset"], 1))
                rejects = rejects.append_column("file", pa.repeat(segment.name, len(rejects)))
                yield self._keyed(rejects, segment, REJECTS.schema)

    def source_row(self, segment: FileSegment, tally: Tally) -> dict[str, Any]:
        counts = ("lines", "requests", "rejects", "blanks", "directives", "expired", "assets")
        return {
            "site": segment.site,
            "source": segment.source,
            "first_offset": segment.start.lines,
            "batch": self.batch,
            "file": segment.name,
            "format": next((name for name, _ in tally.formats.most_common(1)), None),
            "fields": sorted(tally.logged),
            "provisional": segment.provisional,
            **{name: getattr(tally, name) for name in counts},
            "days": sorted(tally.days),
            "start_byte": segment.start.byte,
            "end_byte": segment.end.byte,
            "head": segment.head,
            "marks": [mark._asdict() for mark in segment.marks],
            "read_with": read_with(self.settings),
        }

    def _parse(self, segment: FileSegment, offset: int, block: bytes, undated: date | None) -> Parsed:
        """With dates, and without expired lines. A reject takes the date of the request before it, else after it."""
        parsed = parse(block, offset, segment.formats, self.settings)
        requests = parsed.requests.append_column("date", parsed.requests["ts"].cast(pa.date32()))
        before = np.searchsorted(np.asarray(requests["offset"]), np.asarray(parsed.rejects["offset"])) - 1
        dates = (
            requests["date"].take(before.clip(0)) if len(requests) else pa.array([undated] * len(before), pa.date32())
        )
        rejects = parsed.rejects.append_column("date", dates)
        if self.expired_before:
            kept = (pc.field("date") >= self.expired_before) | pc.field("date").is_null()
            requests, rejects = requests.filter(kept), rejects.filter(kept)
        return replace(parsed, requests=requests, rejects=rejects)

    def _keyed(self, table: pa.Table, segment: FileSegment, schema: pa.Schema) -> pa.Table:
        for name, value in {"source": segment.source, "batch": self.batch}.items():
            table = table.append_column(name, pa.repeat(value, len(table)))
        return table.append_column("site", constant(segment.site, len(table))).select(schema.names)


def read_with(settings: Ingest) -> str:
    """Only what differs from the defaults counts, so that a setting added later does not reread every log."""
    return digest(settings.model_dump(mode="json", exclude_defaults=True))
