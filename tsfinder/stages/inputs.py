"""From what a user names to each site's log files. It needs no Spark, so mistakes show at once."""

from collections.abc import Sequence
from pathlib import Path

from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.logs.formats.custom import custom_formats
from tsfinder.logs.locations import LogFile, find_files, find_sites


def find_input(
    logs: Sequence[str], site: str | None, sites: str | None, settings: Settings, workspace: Path | None
) -> dict[str, list[LogFile]]:
    """A `workspace` inside the log folder is not a log."""
    if bool(logs) == bool(sites) or (sites and site):
        raise UserError("Give either log files, folders or globs, with an optional --site; or --sites DIR.")
    places = (
        {name: [folder] for name, folder in find_sites(sites).items()}
        if sites
        else {"default" if site is None else site: list(logs)}
    )
    for name in places:
        if not name.strip() or not name.isprintable() or "/" in name or len(name) > 100:
            raise UserError(f"{name!r} cannot name a site. Use up to 100 printable characters, without a slash.")
        custom_formats(settings.of_site(name).ingest.log_format)
    own = (f"{workspace.expanduser().resolve()}/",) if workspace else ()
    return {
        name: sorted({file for place in where for file in find_files(place) if not file.uri.startswith(own)})
        for name, where in places.items()
    }
