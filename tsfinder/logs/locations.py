"""Finding and opening files: local paths, folders and globs, and s3, gs and hdfs URIs."""

import io
import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import IO

import pyarrow as pa
from pyarrow import fs

from tsfinder.errors import UserError

_URI = re.compile(r"([a-z][a-z0-9]*)://(.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?[]")
_READ_AHEAD = 1 << 20


@dataclass(frozen=True, order=True)
class LogFile:
    uri: str
    size: int


def find_files(location: str) -> list[LogFile]:
    """The file, the files at any depth under the folder, or those that the glob matches."""
    system, prefix, path = _resolve(location)
    try:
        found = _files_at(system, path)
        if found is None and _WILDCARD.search(path):
            found = _matching(system, path)
    except OSError as error:
        raise UserError(f"Cannot list {location}: {error}") from None
    if found is None:
        raise UserError(f"{location} does not exist. Give a log file, a folder or a glob.")
    return sorted(LogFile(prefix + info.path, info.size) for info in found)


def find_sites(location: str) -> dict[str, str]:
    """The location of each folder in `location`, by its name."""
    system, prefix, path = _resolve(location)
    try:
        entries = system.get_file_info(fs.FileSelector(path))
    except OSError as error:
        raise UserError(f"--sites needs a folder with a folder for each site: {error}") from None
    folders = [info for info in entries if info.type == fs.FileType.Directory and not info.base_name.startswith(".")]
    if not folders:
        raise UserError(f"{location} has no folders. For the logs of one site, leave out --sites.")
    return dict(sorted((info.base_name, prefix + info.path) for info in folders))


def open_file(uri: str) -> IO[bytes]:
    """A seekable stream. A remote file is fetched in ranges as it is read."""
    system, _, path = _resolve(uri)
    return io.BufferedReader(system.open_input_file(path), _READ_AHEAD)


def _resolve(location: str) -> tuple[fs.FileSystem, str, str]:
    """The file system, the prefix that makes its paths URIs again, and the path."""
    match = _URI.fullmatch(location)
    if not match or match[1] == "file":
        return fs.LocalFileSystem(), "", str(Path(match[2] if match else location).expanduser().absolute())
    scheme, path = match[1], match[2].rstrip("/")
    authority = path.partition("/")[0]
    prefix = f"{scheme}://{authority if scheme == 'hdfs' else ''}"
    try:
        return _remote(scheme, authority), prefix, f"{scheme}://{path}".removeprefix(prefix)
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"Cannot reach {scheme}://{authority}: {error}") from None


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
        files = _matching(system, longer) if _WILDCARD.search("/".join(rest)) else _files_at(system, longer)
        found.update({info.path: info for info in files or []})
    return list(found.values())
