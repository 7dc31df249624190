"""Deciding by content which lines are new.

A log is known by its head, and told from others with that head by the hashes at its marks.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any

from tsfinder.logs.formats.base import Formats
from tsfinder.logs.survey import OPENING_LINES, START, Mark, Survey, digest_of

SMALLEST_SEGMENT = 64 << 20
"""Bytes. Every task that shares a compressed file unpacks it from the start, so smaller shares do not pay."""


@dataclass(frozen=True)
class FileSegment:
    """Consecutive lines of one log, for one task to read."""

    site: str
    source: int
    head: int
    uri: str
    member: int
    name: str
    formats: Formats
    start: Mark
    end: Mark
    marks: tuple[Mark, ...]
    provisional: bool
    """A last line with no newline, which the server may still be writing."""

    @property
    def key(self) -> tuple[str, int, int]:
        return self.site, self.source, self.start.lines

    @property
    def size(self) -> int:
        return self.end.byte - self.start.byte


@dataclass
class _Log:
    source: int
    head: int
    read_with: str
    first_offset: int
    end_byte: int = 0
    provisional: bool = False
    marks: dict[int, Mark] = field(default_factory=lambda: {0: START})

    @property
    def whole(self) -> Mark:
        return self.marks[max(self.marks)]


@dataclass
class Plan:
    segments: list[FileSegment] = field(default_factory=list)
    replaced: list[tuple[int, int]] = field(default_factory=list)
    """Source and offset from which earlier rows give way to the new ones."""
    known: list[str] = field(default_factory=list)
    """Files with nothing new."""
    reread: list[str] = field(default_factory=list)
    """Files read again, because the ingest settings have changed."""
    edited: list[tuple[str, int]] = field(default_factory=list)
    """Files that follow a known log for this many lines and then depart from it."""


class Ledger:
    """What one site has ingested, from its rows of the sources table."""

    def __init__(self, site: str, sources: Iterable[dict[str, Any]], read_with: str) -> None:
        self._site, self._read_with = site, read_with
        logs: dict[int, _Log] = {}
        for row in sorted(sources, key=lambda row: row["first_offset"]):
            log = logs.setdefault(
                row["source"], _Log(row["source"], row["head"], row["read_with"], row["first_offset"])
            )
            log.marks.update({mark["lines"]: Mark(**mark) for mark in row["marks"]})
            log.end_byte, log.provisional = row["end_byte"], row["provisional"]
        self._by_head: dict[int, list[_Log]] = defaultdict(list)
        for log in logs.values():
            self._by_head[log.head].append(log)
        self._provisional = [log for log in logs.values() if log.provisional]

    def wanted_marks(self) -> dict[int, list[int]]:
        """By head, the line counts that a survey must mark to be compared with the known logs."""
        return {head: [count for log in logs for count in log.marks] for head, logs in self._by_head.items()}

    def plan(self, surveys: Iterable[Survey], tasks: int) -> Plan:
        plan = Plan()
        # Longest first, so that a shorter copy in the same batch finds its lines taken.
        for survey in sorted(surveys, key=lambda survey: (-survey.end.byte, survey.name)):
            self._retire_half_heads(survey, plan)
            log, start = self._place(survey, plan)
            if start is None:
                plan.known.append(survey.name)
                continue
            plan.segments += self._segments(survey, log, start, tasks)
            log.marks, log.end_byte, log.read_with = survey.marks, survey.end.byte, self._read_with
        return plan

    def _retire_half_heads(self, survey: Survey, plan: Plan) -> None:
        """A log whose first record was half-written has another head once that line is whole."""
        for log in list(self._provisional):
            if log.end_byte < len(survey.opening) and digest_of(survey.opening[: log.end_byte]) == log.head:
                plan.replaced.append((log.source, 0))
                self._provisional.remove(log)
                self._by_head[log.head].remove(log)

    def _place(self, survey: Survey, plan: Plan) -> tuple[_Log, Mark | None]:
        """The log that the file is a copy of, and where its new lines start, if it has any."""
        relatives = self._by_head[survey.head]
        shared = START
        for log in sorted(relatives, key=lambda log: -log.end_byte):
            counts = sorted(log.marks.keys() & survey.marks.keys())
            agreeing = list(takewhile(lambda count: log.marks[count] == survey.marks[count], counts))  # noqa: B023
            if agreeing == counts:
                return log, self._continuation(survey, log, plan)
            shared = max(shared, survey.marks[agreeing[-1]])
        # Two servers can open their logs with the same few lines. More than that means one origin.
        if shared.lines >= OPENING_LINES:
            plan.edited.append((survey.name, shared.lines))
        else:
            shared = START
        source = digest_of(f"{survey.head} {survey.end.digest}".encode()) if relatives else survey.head
        relatives.append(_Log(source, survey.head, self._read_with, shared.lines))
        return relatives[-1], shared

    def _continuation(self, survey: Survey, log: _Log, plan: Plan) -> Mark | None:
        if survey.end.byte < log.end_byte and survey.whole.lines <= log.whole.lines:
            return None
        if log.read_with != self._read_with:
            plan.reread.append(survey.name)
            plan.replaced.append((log.source, 0))
            return survey.marks.get(log.first_offset, START)
        if survey.end.byte == log.end_byte and survey.whole == log.whole:
            return None
        if log.provisional:
            plan.replaced.append((log.source, log.whole.lines))
        return log.whole

    def _segments(self, survey: Survey, log: _Log, start: Mark, tasks: int) -> list[FileSegment]:
        size = max(SMALLEST_SEGMENT, (survey.whole.byte - start.byte) // tasks)
        marks = sorted(survey.marks.values())
        cuts = [start]
        for mark in () if survey.formats.joins_lines else marks:  # a mark may lie inside a record
            if mark.byte - cuts[-1].byte >= size and survey.whole.byte - mark.byte >= size // 2:
                cuts.append(mark)
        cuts = sorted({*cuts, survey.whole, survey.end})
        # A log's first segment also keeps the marks of any lines that it shares with a relative.
        after = {start: START} if start.lines == log.first_offset else {}
        return [
            FileSegment(
                site=self._site,
                source=log.source,
                head=log.head,
                uri=survey.uri,
                member=survey.member,
                name=survey.name,
                formats=survey.formats,
                start=begin,
                end=end,
                marks=tuple(mark for mark in marks if after.get(begin, begin) < mark <= end),
                provisional=end > survey.whole,
            )
            for begin, end in pairwise(cuts)
        ]


def share_out(segments: Iterable[FileSegment], tasks: int) -> list[list[list[FileSegment]]]:
    """For each task its runs. A run is segments of one file, which are read in one pass."""
    runs: list[list[FileSegment]] = []
    sizes: list[int] = []
    for segment in sorted(segments, key=lambda segment: (segment.site, segment.uri, segment.member, segment.start)):
        same_file = bool(runs) and (runs[-1][0].site, runs[-1][0].uri) == (segment.site, segment.uri)
        if not same_file or (sizes[-1] >= SMALLEST_SEGMENT // 2 and not segment.provisional):
            runs.append([])
            sizes.append(0)
        runs[-1].append(segment)
        sizes[-1] += segment.size
    shares: list[list[list[FileSegment]]] = [[] for _ in range(min(tasks, len(runs)))]
    loads = [0] * len(shares)
    for size, run in sorted(zip(sizes, runs, strict=True), key=lambda pair: -pair[0]):
        lightest = loads.index(min(loads))
        shares[lightest].append(run)
        loads[lightest] += size
    return shares
