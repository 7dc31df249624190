"""The first pass over a file: is it an access log, is it whole, and which content does it hold?"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tsfinder.config import Ingest
from tsfinder.logs import containers, lines
from tsfinder.logs.diagnose import why_not_a_log
from tsfinder.logs.formats.base import Formats
from tsfinder.logs.formats.detect import detect
from tsfinder.logs.locations import LogFile, open_file
from tsfinder.logs.parser import Parsed, parse

OPENING_LINES = 32
"""Each of a log's first lines gets a mark. After that there are eight marks each time the line count doubles."""

SAMPLE_LINES = 500

_OPENING_BYTES = 32 << 10
"""A sample starts with at least this much in one piece, to hold whole records of indented JSON."""
_JUNK_LINES, _JUNK_WIDTH = 1_000_000, 8
"""A file with more lines than this, of fewer bytes on average, would fill the rejects table and little else."""

_STANDARD_MARKS = frozenset(
    [*range(1, OPENING_LINES), *(step << shift for step in range(32, 64, 4) for shift in range(35))]
)
_FIRST_RECORD = re.compile(rb"^(?!#)[^\n]*?\d\d[^\n]*", re.MULTILINE)
_FIELDS_DIRECTIVE = b"#Fields:"


class Mark(NamedTuple):
    """A point in a log's cleaned text, with a hash of everything before it."""

    byte: int
    lines: int
    digest: int


START = Mark(0, 0, 0)


@dataclass(frozen=True)
class Survey:
    uri: str
    member: int
    """Its place among the files inside `uri`."""
    name: str
    formats: Formats
    opening: bytes
    """The text through the first record, without that line's newline."""
    marks: dict[int, Mark]
    """By number of whole lines."""
    end: Mark
    """Past the last mark when the last line has no newline."""

    @property
    def head(self) -> int:
        """The same for every copy of a log, however much it has grown."""
        return digest_of(self.opening)

    @property
    def whole(self) -> Mark:
        return self.marks[max(self.marks)]


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str
    damaged: bool = False
    """Whether it may have held requests."""


def digest_of(content: bytes) -> int:
    return signed(xxhash.xxh3_64_intdigest(content))


def signed(digest: int) -> int:
    return digest - (1 << 63)


def survey_file(file: LogFile, settings: Ingest, wanted: Mapping[int, Iterable[int]]) -> list[Survey | Skipped]:
    """One result for each file inside. `wanted` gives, by head, more line counts to mark.

    A corrupt file is skipped. A failure of the network or the disk raises UserError, since the file may be sound.
    """
    found: list[Survey | Skipped] = []
    try:
        with open_file(file.uri) as stream:
            for member, (name, read) in enumerate(containers.members(file.name, stream)):
                found.append(_survey_member(file.uri, member, name, lines.blocks(read), settings, wanted))
    except containers.UnreadableError as error:
        return [Skipped(file.name, str(error), damaged=True)]
    except FileNotFoundError:
        reason = "not found by the task; it was rotated away, or the executors do not share this path"
        return [Skipped(file.name, reason, damaged=True)]
    except PermissionError:
        return [Skipped(file.name, "permission denied", damaged=True)]
    except containers.DAMAGE as error:
        return [Skipped(file.name, f"truncated or corrupt ({error}); none of it was read", damaged=True)]
    return found or [Skipped(file.name, "empty")]


def _survey_member(
    uri: str, member: int, name: str, blocks: Iterator[bytes], settings: Ingest, wanted: Mapping[int, Iterable[int]]
) -> Survey | Skipped:
    first = next(blocks, b"")
    if len(first) < lines.MAX_LINE and (second := next(blocks, b"")):
        opening_text, blocks = first + second, chain([second], blocks)
    else:
        opening_text = first
    sample, formats, trial = _tried(opening_text, settings)
    refusal = Skipped(name, *why_not_a_log(opening_text, trial, settings)) if not trial.requests else None
    record = _FIRST_RECORD.search(opening_text)
    opening = opening_text[: record.end()] if record else opening_text
    counts = np.array(sorted(_STANDARD_MARKS.union(wanted.get(digest_of(opening), ()))))
    running, marks, end = xxhash.xxh3_64(), {0: START}, START
    layouts: list[tuple[int, str]] = []
    for block in chain([first], blocks):
        if end.byte and not trial.requests:  # they may follow any amount of other text
            sample, formats, trial = _tried(block, settings)
        layouts += _layouts(block, end.lines)
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
        inside = counts[(counts > end.lines) & (counts < end.lines + len(ends))].tolist()
        hashed = 0
        for count in inside:
            position = int(ends[count - end.lines - 1])
            running.update(memoryview(block)[hashed:position])
            marks[count], hashed = Mark(end.byte + position, count, signed(running.intdigest())), position
        running.update(memoryview(block)[hashed:])
        end = Mark(end.byte + len(block), end.lines + (len(ends) or 1), signed(running.intdigest()))
        if len(ends):
            marks[end.lines] = end
    if refusal and not trial.requests:
        return refusal
    if end.lines > max(_JUNK_LINES, end.byte / _JUNK_WIDTH):
        return Skipped(name, f"nearly all of its {end.lines:,} lines are too short for a request; remove those", True)
    return Survey(uri, member, name, detect(sample, settings, layouts) if layouts else formats, opening, marks, end)


def _tried(text: bytes, settings: Ingest) -> tuple[pa.Array, Formats, Parsed]:
    """A sample, its formats and its parse. It has the first lines, where headers are, and others up to the last."""
    text = text.removesuffix(b"\n") + b"\n"
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    first = min(len(ends), max(SAMPLE_LINES // 5, int(np.searchsorted(ends, _OPENING_BYTES))))
    spread = range(len(ends) - 1, first - 1, -((len(ends) - first) // SAMPLE_LINES + 1))[::-1]
    picked = b"".join([text[: ends[first - 1]], *(text[ends[line - 1] : ends[line]] for line in spread)])
    sample, _ = lines.split(picked, settings.encoding)
    formats = detect(sample, settings, list(_layouts(picked, 0)))
    return sample, formats, parse(picked, 0, formats, settings)


def _layouts(block: bytes, first_offset: int) -> Iterator[tuple[int, str]]:
    """W3C `#Fields` lines with their offsets, so that a later segment can be read on its own."""
    position, offset = 0, first_offset
    while (found := block.find(_FIELDS_DIRECTIVE, position)) >= 0:
        start = block.rfind(b"\n", position, found) + 1 or position
        end = block.find(b"\n", found) + 1 or len(block)
        offset += block.count(b"\n", position, start)
        if not block[start:found].strip(b" \t\xef\xbb\xbf"):
            yield offset, block[found + len(_FIELDS_DIRECTIVE) : end].decode(errors="replace").strip()
        position, offset = end, offset + 1
