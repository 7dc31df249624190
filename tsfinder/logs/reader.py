"""The second pass over a file: reading the stretches that are new."""

from collections import deque
from collections.abc import Iterator, Sequence

import xxhash

from tsfinder.errors import UserError
from tsfinder.logs import containers, lines
from tsfinder.logs.ledger import Stretch
from tsfinder.logs.locations import open_file
from tsfinder.logs.survey import signed


def read_run(run: Sequence[Stretch]) -> Iterator[tuple[Stretch, int, bytes]]:
    """Blocks of the stretches of one file, each with the offset of its first line.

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


def _read_member(blocks: Iterator[bytes], waiting: deque[Stretch]) -> Iterator[tuple[Stretch, int, bytes]]:
    """Takes each stretch off `waiting` once its content has proved to be the surveyed one."""
    member, offset = waiting[0].member, waiting[0].start.lines
    running, position = xxhash.xxh3_64(), 0
    for block in blocks:
        while block:
            stretch = waiting[0]
            inside = position >= stretch.start.byte
            length = (stretch.end.byte if inside else stretch.start.byte) - position
            piece, block = block[:length], block[length:]
            running.update(piece)
            position += len(piece)
            if inside:
                yield stretch, offset, piece
                offset += piece.count(b"\n")
            if position == stretch.end.byte:
                if signed(running.intdigest()) != stretch.end.digest:
                    return
                waiting.popleft()
                if not waiting or waiting[0].member != member:
                    return
                offset = waiting[0].start.lines
