"""The second pass over a file: reading the segments that are new."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc
import xxhash

from tsfinder.columns import flags
from tsfinder.errors import UserError
from tsfinder.logs import containers, lines
from tsfinder.logs.formats.base import Formats
from tsfinder.logs.ledger import FileSegment
from tsfinder.logs.locations import open_file
from tsfinder.logs.survey import signed


def read_run(run: Sequence[FileSegment]) -> Iterator[tuple[FileSegment, int, bytes]]:
    """Blocks of the segments of one file, each with the offset of its first line.

    The file may have grown since its survey. Any other change is an error, so that nothing is misattributed.
    """
    uri, waiting = run[0].uri, deque(run)
    try:
        with open_file(uri) as stream:
            for member, (_, read) in enumerate(containers.members(uri, stream)):
                if member == waiting[0].member:
                    blocks, formats = lines.blocks(read), waiting[0].formats
                    yield from _read_member(_whole_records(blocks, formats) if formats.joins_lines else blocks, waiting)
                if not waiting or waiting[0].member <= member:
                    break
    except (containers.UnreadableError, *containers.DAMAGE) as error:
        raise UserError(f"{uri} became unreadable during ingest ({error}). Nothing was added; run it again.") from None
    if waiting:
        raise UserError(f"{uri} changed during ingest, as when it is rotated. Nothing was added; run it again.")


def _whole_records(blocks: Iterator[bytes], formats: Formats) -> Iterator[bytes]:
    """Moves each block's last record to the next block, where it may go on."""
    held = b""
    for block in blocks:
        text = held + block
        tail = text[text.rfind(b"\n", 0, -lines.MAX_LINE) + 1 :]
        starts = np.flatnonzero(flags(pc.not_equal(formats.opened(lines.split(tail, "utf-8")[0]), "")))
        held = tail.split(b"\n", starts[-1])[-1] if len(starts) else b""
        yield text[: len(text) - len(held)]
    yield held


def _read_member(blocks: Iterator[bytes], waiting: deque[FileSegment]) -> Iterator[tuple[FileSegment, int, bytes]]:
    """Takes each segment off `waiting` once its content has proved to be the surveyed one."""
    member, offset = waiting[0].member, waiting[0].start.lines
    running, position = xxhash.xxh3_64(), 0
    for block in blocks:
        while block:
            segment = waiting[0]
            inside = position >= segment.start.byte
            length = (segment.end.byte if inside else segment.start.byte) - position
            piece, block = block[:length], block[length:]
            running.update(piece)
            position += len(piece)
            if inside:
                yield segment, offset, piece
                offset += piece.count(b"\n")
            if position == segment.end.byte:
                if signed(running.intdigest()) != segment.end.digest:
                    return
                waiting.popleft()
                if not waiting or waiting[0].member != member:
                    return
                offset = waiting[0].start.lines
