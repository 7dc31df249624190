"""The settings file that a workspace was given, so that later commands need not name it again."""

import logging
from pathlib import Path

from tsfinder.files import replacing

log = logging.getLogger(__name__)

_NAME, _COPY = "settings.path", "settings.copy.toml"


def settings_file(workspace: Path, given: Path | None) -> Path | None:
    """The given one, else the remembered one. If that is gone, as from a moved workspace, its copy stands in."""
    folder = workspace.expanduser()
    if given or not (folder / _NAME).is_file():
        return given
    file = Path((folder / _NAME).read_text(errors="surrogateescape"))
    if file.is_file():
        log.info("Using the settings in %s, which this workspace remembers.", file)
        return file
    log.warning("The settings file %s is gone, so this workspace uses its copy of it, %s.", file, folder / _COPY)
    return folder / _COPY


def remember(workspace: Path, file: Path | None) -> None:
    """Something that is no file, such as /dev/null, makes it forget."""
    name, copy = workspace / _NAME, workspace / _COPY
    if file is None or file.resolve() == copy:
        return
    if not file.is_file():
        if name.exists():
            log.info("This workspace forgets its settings file, as %s is not a file that it could read again.", file)
        name.unlink(missing_ok=True)
        copy.unlink(missing_ok=True)
        return
    with replacing(copy, private=True) as draft:  # a tracking URI can hold a password
        draft.write_bytes(file.read_bytes())
    if not name.is_file() or name.read_text(errors="surrogateescape") != str(file.absolute()):
        with replacing(name) as draft:
            draft.write_text(str(file.absolute()), errors="surrogateescape")
        log.info("This workspace remembers %s, and uses it whenever no other settings file is given.", file)
