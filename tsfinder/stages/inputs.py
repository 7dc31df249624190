"""From what a user names to each site's log files and tables. It needs no Spark, so mistakes show at once."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.logs.formats.custom import custom_formats
from tsfinder.logs.locations import LogFile, find_files, find_sites
from tsfinder.logs.tables import LogTable, with_delta_tables

Inputs = Mapping[str, Sequence[LogFile | LogTable]]
"""By site."""


def find_input(
    logs: Sequence[str | LogTable], site: str | None, sites: str | None, settings: Settings, workspace: Path | None
) -> Inputs:
    """A `workspace` inside the log folder is not a log."""
    if bool(logs) == bool(sites) or (sites and site):
        raise UserError("Give either log files, folders, globs or --table, with an optional --site; or --sites DIR.")
    places: Mapping[str, Sequence[str | LogTable]] = (
        {name: [folder] for name, folder in find_sites(sites).items()}
        if sites
        else {"default" if site is None else site: logs}
    )
    for name in places:
        if not name.strip() or not name.isprintable() or "/" in name or len(name) > 100:
            raise UserError(f"{name!r} cannot name a site. Use up to 100 printable characters, without a slash.")
        custom_formats(settings.of_site(name).ingest.log_format)
    excluded = (f"{workspace.expanduser().resolve()}/",) if workspace else ()
    return {name: _found(given, excluded) for name, given in places.items()}


def _found(given: Sequence[str | LogTable], excluded: tuple[str, ...]) -> list[LogFile | LogTable]:
    files = {file for place in given if isinstance(place, str) for file in find_files(place)}
    found = with_delta_tables(sorted(file for file in files if not file.uri.startswith(excluded)))
    found += [place for place in given if isinstance(place, LogTable)]
    tables = [each for each in found if isinstance(each, LogTable)]
    if len(tables) > 1 and not all(table.is_path for table in tables):  # rows that both have would count twice
        raise UserError("Give a catalogue table or a DataFrame by itself, and any other table in another call.")
    return found
