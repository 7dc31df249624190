"""The second pass over a file: reading the segments that are new."""

from collections import deque
from collections.abc import Iterator, Sequence

import xxhash

from tsfinder.errors import UserError
from tsfinder.logs import containers, lines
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
                    yield from _read_member(lines.blocks(read), waiting)
                if not waiting or waiting[0].member <= member:
                    break
    except (containers.UnreadableError, *containers.DAMAGE) as error:
        raise UserError(f"{uri} became unreadable during ingest ({error}). Nothing was added; run it again.") from None
    if waiting:
        raise UserError(f"{uri} changed during ingest, as when it is rotated. Nothing was added; run it again.")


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
