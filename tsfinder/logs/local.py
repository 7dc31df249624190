"""The local file system, in place of Arrow's, which fails on a name that is not UTF-8 or a folder that is closed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path

import pyarrow as pa
from pyarrow.fs import FileSelector, FileType

log = logging.getLogger(__name__)


class Entry:
    def __init__(self, path: Path) -> None:
        self.path, self.base_name, self.is_file = str(path), path.name, path.is_file()
        other = FileType.Directory if path.is_dir() else FileType.Unknown if path.exists() else FileType.NotFound
        self.type, self.size = (FileType.File, path.stat().st_size) if self.is_file else (other, 0)


class LocalFiles:
    def open_input_file(self, path: str) -> pa.NativeFile:
        return pa.PythonFile(Path(path).open("rb", buffering=0), "r")

    def get_file_info(self, what: str | FileSelector) -> Entry | list[Entry]:
        if isinstance(what, str):
            return Entry(Path(what))
        folder, real = Path(what.base_dir), Path(realpath(what.base_dir))
        return list(_walk(folder, {real, *real.parents}) if what.recursive else map(Entry, folder.iterdir()))


@contextmanager
def warn_if_closed(path: Path | str) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        log.warning("%s was not read: permission denied", path)


def _walk(folder: Path, seen: set[Path]) -> Iterator[Entry]:
    """Each file and folder once, however many links lead to it."""
    for path in sorted(folder.iterdir(), key=lambda path: (path.is_symlink(), path)):
        if (real := Path(realpath(path))) not in seen:
            seen.add(real)
            with warn_if_closed(path):
                yield Entry(path)
                yield from _walk(path, seen) if path.is_dir() else ()
