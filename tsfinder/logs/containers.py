"""Unpacking compressed files and archives, known by their first bytes and never by name."""

import bz2
import errno
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import orjson
import pyarrow as pa

from tsfinder.errors import UserError

MAX_NESTING = 8
"""Layers of compression and archiving. A .tar.gz of .gz files has three."""

Read = Callable[[int], bytes]


class UnreadableError(Exception):
    """A file that is left out whole. The message says why."""


DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, pa.ArrowException)
"""What the libraries raise for a truncated or corrupt file. A failure of the disk or the network is a UserError."""

_COMPRESSIONS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_UNSUPPORTED = {b"7z\xbc\xaf": "7z", b"Rar!\x1a": "RAR", b"\x04\x22\x4d\x18": "LZ4", b"\x1f\x9d": "compress (.Z)"}
_TAR_BLOCK = 512


def members(name: str, stream: IO[bytes], depth: int = 0) -> Iterator[tuple[str, Read]]:
    """Each plain file inside, named `archive!member`. Read one before asking for the next."""
    if depth > MAX_NESTING:
        raise UnreadableError(f"archives are nested more than {MAX_NESTING} deep; unpack it first")
    head = stream.read(_TAR_BLOCK)
    whole = io.BufferedReader(_Chained(head, stream.read))
    seekable = stream if depth == 0 else None
    if decompress := next((opener for magic, opener in _COMPRESSIONS.items() if re.match(magic, head)), None):
        yield from members(name, decompress(whole), depth + 1)
    elif head[257:262] == b"ustar":
        yield from _tar_members(name, whole, depth)
    elif head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with _random_access(name, whole, seekable) as file:
            yield from _zip_members(name, file, depth)
    elif head.startswith(b"PAR1"):
        with _random_access(name, whole, seekable) as file:
            rows = _parquet_as_json_lines(file)
            yield name, lambda _: next(rows, b"")
    elif kind := next((kind for magic, kind in _UNSUPPORTED.items() if head.startswith(magic)), None):
        raise UnreadableError(f"packed with {kind}, which TS-Finder does not read; unpack it first")
    else:
        yield name, whole.read


class _Chained(io.RawIOBase):
    """Puts back the bytes that were read to recognise a stream."""

    def __init__(self, head: bytes, rest: Read) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)] or self._rest(len(buffer)), self._head[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a missing or broken header for the end of the archive, which would hide a truncation."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise EOFError(f"tar: {error}") from None


def _tar_members(name: str, stream: IO[bytes], depth: int) -> Iterator[tuple[str, Read]]:
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader, bufsize=1 << 16, errors="replace") as archive:
        for entry in archive:
            if entry.isfile() and (inner := archive.extractfile(entry)):
                yield from members(f"{name}!{entry.name}", inner, depth + 1)
        # Reading to the end also makes the compression around it check its sum.
        while rest := archive.fileobj.read(1 << 16):
            if rest.strip(b"\0"):
                raise UnreadableError("more follows the end of the tar archive; unpack it with tar --ignore-zeros")


def _zip_members(name: str, file: IO[bytes], depth: int) -> Iterator[tuple[str, Read]]:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" in archive.namelist():
            raise UnreadableError("an Excel workbook; save the sheet as CSV")
        for entry in archive.infolist():
            if entry.is_dir():
                continue
            try:
                inner = archive.open(entry)
            except (RuntimeError, NotImplementedError):
                raise UnreadableError("a zip that is encrypted or uses a rare compression; unpack it first") from None
            yield from members(f"{name}!{entry.filename}", inner, depth + 1)


@contextmanager
def _random_access(name: str, stream: IO[bytes], seekable: IO[bytes] | None) -> Iterator[IO[bytes]]:
    """Zip and Parquet keep their index at the end, so inside another layer they pass through a temporary file."""
    if seekable:
        yield seekable
        return
    with ExitStack() as stack:
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            copy.flush()
        except OSError as error:
            if error.errno in (None, errno.EINVAL):  # from the layer around it, which is corrupt
                raise
            with suppress(OSError):  # closing tries to write the buffer again
                stack.close()
            raise UserError(
                f"Cannot unpack {name} into a temporary file: {error.strerror}. Free some space, or set TMPDIR."
            ) from None
        yield copy


def _parquet_as_json_lines(file: IO[bytes]) -> Iterator[bytes]:
    """A row becomes a line, so that it is counted, recognised and mapped like any other."""
    import pyarrow.parquet as pq

    def plain(value: Any) -> str:
        return value.decode(errors="replace") if isinstance(value, bytes) else str(value)

    for batch in pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(4096):
        try:
            rows = batch.to_pylist(maps_as_pydicts="lossy")
        except (OverflowError, ValueError) as error:
            raise UnreadableError(f"a Parquet column has a value out of range ({error}); export without it") from None
        yield b"".join(orjson.dumps(row, plain, orjson.OPT_APPEND_NEWLINE | orjson.OPT_NON_STR_KEYS) for row in rows)
