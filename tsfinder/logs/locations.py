"""Finding and opening files: local paths, folders and globs, and s3, gs and hdfs URIs."""

import errno
import io
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeVar

import pyarrow as pa
from pyarrow import fs

from tsfinder.errors import UserError
from tsfinder.logs.containers import UnreadableError
from tsfinder.logs.local import LocalFiles, warn_if_closed
from tsfinder.text import shortened

log = logging.getLogger(__name__)

RETRY_SECONDS = (1, 4, 15)
"""The pauses before each further attempt. The S3 client also makes quick attempts of its own."""

_URI = re.compile(r"([a-z][a-z0-9]*)://(.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?[]")
_ALTERNATIVES = re.compile(r"(.*?)\{([^{}]*,[^{}]*)\}(.*)", re.DOTALL)
_NO_SITE = re.compile(r"\.|lost\+found$")
_READ_AHEAD = 1 << 20

_LASTING_ERRNOS = {
    errno.ENOENT,
    errno.EACCES,
    errno.EPERM,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
}
# Arrow gives S3's errors no errno, so they are told by their text.
_LASTING_TEXT = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|Bucket '.*' not found")

_Result = TypeVar("_Result")


@dataclass(frozen=True, order=True)
class LogFile:
    uri: str
    size: int

    @property
    def name(self) -> str:
        """With any bytes that are not UTF-8 spelled out, so that it can be stored."""
        return self.uri.encode(errors="surrogateescape").decode(errors="backslashreplace")


def find_files(location: str) -> list[LogFile]:
    """The file, the files at any depth under the folder, or those that the glob matches.

    `logs/{a,b}` gives the files of `logs/a`, and those of `logs/b` if it exists.
    """
    found = _files_of(location)
    if not found and (group := _ALTERNATIVES.fullmatch(location)):
        first, *others = (group[1] + choice + group[3] for choice in dict.fromkeys(group[2].split(",")))
        return sorted({*find_files(first), *(file for other in others for file in _files_of(other) or ())})
    if found is None:
        raise UserError(f"{location} does not exist. Give a log file, a folder or a glob.")
    return found


def find_sites(location: str) -> dict[str, str]:
    """The location of each folder in `location`, by its name. It takes `{a,b}` as `find_files` does."""
    folders = _folders_of(location)
    if folders is None and (group := _ALTERNATIVES.fullmatch(location)):
        return _sites_of_alternatives(group[1], group[2].split(","), group[3])
    if folders is None:
        raise UserError(f"--sites needs a folder with a folder for each site, and {location} is not a folder.")
    if not folders:
        raise UserError(f"{location} has no folders. For the logs of one site, leave out --sites.")
    return folders


def open_file(uri: str) -> IO[bytes]:
    """A seekable stream. A remote file is fetched in ranges as it is read.

    A read that keeps failing raises UserError, so that it is not mistaken for a decompressor's OSError. A file that
    has gone raises FileNotFoundError, and a local one that may not be read, PermissionError.
    """
    return io.BufferedReader(_RetryingFile(uri), _READ_AHEAD)


class _RetryingFile(io.RawIOBase):
    """After a failed read it opens the file again, and goes on from the same byte. It ends at the file's first size."""

    def __init__(self, uri: str) -> None:
        self._file: pa.NativeFile | None = None
        self._uri, self._position = uri, 0
        self._system, self._prefix, self._path = _resolve(uri)
        self._size: int = self._with_file(lambda file: file.size())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:  # a corrupt archive's index can point there
            raise OSError(errno.EINVAL, "an offset lies before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        def read(file: pa.NativeFile) -> int:
            file.seek(self._position)
            return file.readinto(memoryview(buffer)[: self._size - self._position])

        count = self._with_file(read) if self._position < self._size else 0
        self._position += count
        return count

    def close(self) -> None:
        self._file = None  # Arrow closes a file that is no longer referred to
        super().close()

    def _with_file(self, action: Callable[[pa.NativeFile], int]) -> int:
        def attempt() -> int:
            file, self._file = self._file or self._system.open_input_file(self._path), None
            result = action(file)
            self._file = file
            return result

        try:
            return _retried(attempt, self._uri)
        except OSError as error:
            # A remote refusal usually means that the credentials have expired, and concerns every file.
            if isinstance(error, FileNotFoundError) or (isinstance(error, PermissionError) and not self._prefix):
                raise
            # The same credentials have just opened it, so the refusal is about this object.
            if self._position == 0 and "ACCESS_DENIED during GetObject" in str(error):
                raise UnreadableError("S3 refuses its content; it is archived, or its KMS key is denied") from None
            raise UserError(
                f"Cannot read {self._uri}: {_cause(error)}. Nothing was added; run it again when it can be read."
            ) from None


def _retried(action: Callable[[], _Result], location: str) -> _Result:
    """Repeats `action` after an error that may pass, such as throttling or a broken connection."""
    for seconds in RETRY_SECONDS:
        try:
            return action()
        except OSError as error:
            if error.errno in _LASTING_ERRNOS or _LASTING_TEXT.search(str(error)):
                raise
            log.info("Trying %s again in %g s: %s", location, seconds, _cause(error))
            time.sleep(seconds)
    return action()


def _cause(error: Exception) -> str:
    return shortened(" ".join(str(error).split()).rstrip(".:"), 400)


def _files_of(location: str) -> list[LogFile] | None:
    """None if it is no glob and does not exist."""
    system, prefix, path = _resolve(location)

    def listed() -> list[fs.FileInfo] | None:
        found = _files_at(system, path)
        return _matching(system, path) if found is None and _WILDCARD.search(path) else found

    try:
        found = _retried(listed, location)
    except OSError as error:
        raise UserError(f"Cannot list {location}: {_cause(error)}.") from None
    return None if found is None else sorted(LogFile(prefix + info.path, info.size) for info in found)


def _folders_of(location: str) -> dict[str, str] | None:
    """None if it is not a folder."""
    system, prefix, path = _resolve(location)
    try:
        entries = _retried(lambda: system.get_file_info(fs.FileSelector(path)), location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Cannot list {location}: {_cause(error)}.") from None
    folders = [info for info in entries if info.type == fs.FileType.Directory and not _NO_SITE.match(info.base_name)]
    return dict(sorted((info.base_name, prefix + info.path) for info in folders))


def _sites_of_alternatives(before: str, choices: list[str], after: str) -> dict[str, str]:
    """Each site's location names the choices that have a folder for it."""
    choices_of = defaultdict(list)
    for number, choice in enumerate(dict.fromkeys(choices)):
        for site in (_folders_of if number else find_sites)(before + choice + after) or ():
            choices_of[site].append(choice)
    groups = {site: found[0] if len(found) == 1 else f"{{{','.join(found)}}}" for site, found in choices_of.items()}
    return {site: f"{before}{groups[site]}{after}".rstrip("/") + f"/{site}" for site in sorted(groups)}


def _resolve(location: str) -> tuple[fs.FileSystem, str, str]:
    """The file system, the prefix that makes its paths URIs again, and the path."""
    match = _URI.fullmatch(location)
    if not match or match[1] == "file":
        return LocalFiles(), "", str(Path(match[2] if match else location).expanduser().absolute())
    scheme, path = match[1], match[2].rstrip("/")
    authority = path.partition("/")[0]
    prefix = f"{scheme}://{authority if scheme == 'hdfs' else ''}"
    try:
        system = _retried(lambda: _remote(scheme, authority), location)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Cannot reach {scheme}://{authority}: {_cause(error)}.") from None
    return system, prefix, f"{scheme}://{path}".removeprefix(prefix)


@cache
def _remote(scheme: str, authority: str) -> fs.FileSystem:
    if scheme in ("s3", "s3a"):
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return (
            fs.S3FileSystem(endpoint_override=endpoint) if endpoint else fs.FileSystem.from_uri(f"s3://{authority}")[0]
        )
    if scheme in ("gs", "hdfs"):
        return fs.FileSystem.from_uri(f"{scheme}://{authority}/")[0]
    raise UserError(f"Cannot read {scheme}:// locations. Use a local path, or an s3, gs or hdfs URI.")


def _files_at(system: fs.FileSystem, path: str) -> list[fs.FileInfo] | None:
    info = system.get_file_info(path)
    if info.type == fs.FileType.Directory:
        return [entry for entry in system.get_file_info(fs.FileSelector(path, recursive=True)) if entry.is_file]
    if info.type == fs.FileType.Unknown:
        raise UserError(f"{path} is a pipe or a device. Logs are read twice, so save it to a file first.")
    return [info] if info.is_file else None


def _matching(system: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    """Walks only the folders that can match. `**` stands for any depth."""
    parts = pattern.split("/")
    first = next(index for index, part in enumerate(parts) if _WILDCARD.search(part))
    base, part, rest = "/".join(parts[:first]) or "/", parts[first], parts[first + 1 :]
    if system.get_file_info(base).type != fs.FileType.Directory:
        return []
    entries = system.get_file_info(fs.FileSelector(base, recursive=part == "**"))
    paths = [entry.path for entry in entries if fnmatchcase(entry.base_name, part) and not (rest and entry.is_file)]
    found = {}
    for path in [base, *paths] if part == "**" else paths:
        longer = "/".join([path, *rest])
        with warn_if_closed(path):
            files = _matching(system, longer) if _WILDCARD.search("/".join(rest)) else _files_at(system, longer)
            found.update({info.path: info for info in files or []})
    return list(found.values())
