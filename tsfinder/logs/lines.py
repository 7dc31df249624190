"""A stream of bytes as blocks of whole lines, the same however the file was saved."""

import codecs
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.logs.containers import Read

MAX_LINE = 1 << 20
"""In bytes. Servers cap a header at about 8 kB, which escaping can grow to 32 kB."""

BLOCK = 8 << 20

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UTF_16_WITHOUT_BOM = {rb"([\t-~]\x00){8}": "utf-16-le", rb"(\x00[\t-~]){8}": "utf-16-be"}


def blocks(read: Read) -> Iterator[bytes]:
    """Blocks that end in LF, with no CRLF or NUL padding. A last line with no newline is a block of its own.

    A line longer than MAX_LINE is cut to one byte more than that, which bounds memory and marks it for rejection.
    """
    pending, skipping = b"", False
    for chunk in _chunks(read):
        if skipping:
            _, newline, chunk = chunk.partition(b"\n")
            skipping = not newline
        text = pending + chunk
        cut = text.rfind(b"\n") + 1
        whole, pending = text[:cut], text[cut:]
        if len(pending) > MAX_LINE + 1:
            whole, pending, skipping = whole + pending + b"\n", b"", True
        if whole:
            yield _tidied(whole)
    if last := pending.rstrip(b"\r\x1a"):
        yield last


def split(block: bytes, encoding: str) -> tuple[pa.Array, int]:
    """The block's lines as strings, and how many of them had bytes that could not be decoded."""
    raw = pc.split_pattern(pa.array([block.removesuffix(b"\n")], pa.binary()), b"\n").flatten()
    try:
        lines, damaged = raw.cast(pa.string()), 0
    except pa.ArrowInvalid:
        decoded = [_decoded(line, encoding) for line in raw.to_pylist()]
        lines, damaged = pa.array([text for text, _ in decoded], pa.string()), sum(bad for _, bad in decoded)
    # A byte-order mark can start any line of files that were joined together.
    return pc.utf8_ltrim(lines, "\ufeff"), damaged


def _decoded(line: bytes, encoding: str) -> tuple[str, bool]:
    for attempt in ("utf-8", encoding):
        try:
            return line.decode(attempt), False
        except UnicodeDecodeError:
            continue
    return line.decode(encoding, "replace"), True


def _chunks(read: Read) -> Iterator[bytes]:
    """The stream with any UTF-16 or UTF-32 made UTF-8, and without its byte-order mark and NULs."""
    chunk = read(BLOCK)
    wide = next((name for bom, name in _BOMS.items() if chunk.startswith(bom)), None)
    wide = wide or next((name for start, name in _UTF_16_WITHOUT_BOM.items() if re.match(start, chunk)), None)
    decoder = codecs.getincrementaldecoder(wide)("replace") if wide else None
    only_cr = b"\n" not in chunk and chunk.count(b"\r") > 0
    first = True
    while chunk:
        text = decoder.decode(chunk).encode() if decoder else chunk
        text = text.removeprefix(codecs.BOM_UTF8) if first else text
        text = text.replace(b"\0", b"") if b"\0" in text else text
        yield text.replace(b"\r", b"\n") if only_cr else text
        chunk, first = read(BLOCK), False


def _tidied(whole: bytes) -> bytes:
    if b"\r" in whole:
        whole = whole.replace(b"\r\n", b"\n").replace(b"\r\n", b"\n")  # converting twice leaves CR CR LF
    half = MAX_LINE // 2  # a line longer than MAX_LINE leaves one aligned span of this size without a newline
    if any(whole.find(b"\n", start, start + half) < 0 for start in range(0, len(whole), half)):
        whole = b"\n".join(line[: MAX_LINE + 1] for line in whole.split(b"\n"))
    return whole
