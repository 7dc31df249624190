"""The first pass over a file: is it an access log, is it whole, and which content does it hold?"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import xxhash

from tsfinder.config import Ingest
from tsfinder.logs import containers, lines
from tsfinder.logs.diagnose import why_not_a_log
from tsfinder.logs.formats.base import Format
from tsfinder.logs.formats.detect import detect
from tsfinder.logs.locations import LogFile, open_file
from tsfinder.logs.parser import parse

OPENING_LINES = 32
"""Each of a log's first lines gets a mark. After that there are eight marks each time the line count doubles."""

SAMPLE_LINES = 500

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
    formats: tuple[Format, ...]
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
            for member, (name, read) in enumerate(containers.members(file.uri, stream)):
                found.append(_survey_member(file.uri, member, name, lines.blocks(read), settings, wanted))
    except containers.UnreadableError as error:
        return [Skipped(file.uri, str(error), damaged=True)]
    except FileNotFoundError:
        reason = "not found by the task; it was rotated away, or the executors do not share this path"
        return [Skipped(file.uri, reason, damaged=True)]
    except PermissionError:
        return [Skipped(file.uri, "permission denied", damaged=True)]
    except containers.DAMAGE as error:
        return [Skipped(file.uri, f"truncated or corrupt ({error}); none of it was read", damaged=True)]
    return found or [Skipped(file.uri, "empty")]


def _survey_member(
    uri: str, member: int, name: str, blocks: Iterator[bytes], settings: Ingest, wanted: Mapping[int, Iterable[int]]
) -> Survey | Skipped:
    first = next(blocks, b"")
    if len(first) < lines.MAX_LINE and (second := next(blocks, b"")):
        opening_text, blocks = first + second, chain([second], blocks)
    else:
        opening_text = first
    sample = _sample(opening_text)
    sample_lines, _ = lines.split(sample, settings.encoding)
    formats = detect(sample_lines, settings, list(_layouts(sample, 0)))
    trial = parse(sample, 0, formats, settings)
    if not len(trial.requests):
        return Skipped(name, *why_not_a_log(opening_text, trial, settings))

    record = _FIRST_RECORD.search(opening_text)
    opening = opening_text[: record.end()] if record else opening_text
    counts = np.array(sorted(_STANDARD_MARKS.union(wanted.get(digest_of(opening), ()))))
    running, marks, end = xxhash.xxh3_64(), {0: START}, START
    layouts: list[tuple[int, str]] = []
    for block in chain([first], blocks):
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
    return Survey(
        uri, member, name, detect(sample_lines, settings, layouts) if layouts else formats, opening, marks, end
    )


def _sample(text: bytes) -> bytes:
    """The first lines, where headers are, and lines spread over the rest."""
    every = text.removesuffix(b"\n").split(b"\n")
    rest = every[SAMPLE_LINES // 5 :]
    return b"\n".join(every[: SAMPLE_LINES // 5] + rest[:: len(rest) // SAMPLE_LINES + 1]) + b"\n"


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
