"""Replacing a local file all at once."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PRIVATE = 0o600


@contextmanager
def replacing(target: Path, private: bool = False) -> Iterator[Path]:
    """Yields a path to write. It becomes `target` if the block ends well, so readers never see half a file.

    A symbolic link is followed. The new file keeps the old one's owner and permissions, unless it is to be `private`.
    A pipe or a device cannot be replaced, so it is written directly.
    """
    try:
        previous = target.stat()
    except FileNotFoundError:
        previous = None
    if previous and not stat.S_ISREG(previous.st_mode):
        yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.draft")
    try:
        draft.unlink(missing_ok=True)  # a killed process leaves its draft behind
        if private or previous:
            draft.touch(_PRIVATE, exist_ok=False)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        if previous and not private:
            _copy_access(target, previous, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, status: os.stat_result, draft: Path) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(draft, owner, group)
    with suppress(OSError):
        shutil.copystat(source, draft)  # the mode and any access control list, but also the times
        draft.touch()
        if draft.stat().st_gid != status.st_gid:  # another group gets only what everyone had
            draft.chmod(stat.S_IMODE(status.st_mode) & ~stat.S_IRWXG | (status.st_mode & stat.S_IRWXO) << 3)
