"""The exports: rows for other tools, and block lists."""

import logging
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow.compute as pc

from tsfinder.columns import holds
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.labels.agent_lists import categories
from tsfinder.labels.identity import Ranges
from tsfinder.labels.label import CRAWLER
from tsfinder.report.block_formats import FORMATS
from tsfinder.report.blocking import Listing, Policy
from tsfinder.report.exports import REQUEST_COLUMNS, SESSION_COLUMNS, write_rows
from tsfinder.schemas import REQUESTS, VERDICTS
from tsfinder.sessions.windows import ALL_TIME, Windows
from tsfinder.spark import blocklists
from tsfinder.spark.judged import in_order, judged_requests
from tsfinder.spark.parts import has_rows
from tsfinder.spark.predicates import Period, during
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.tracking.registry import Registry

log = logging.getLogger(__name__)


def export_sessions(workspace: Workspace, file: Path, site: str | None) -> int:
    tables, period = workspace.tables, Period(_windows(workspace.progress.load(), site))
    rows, times = tables.scan(VERDICTS, SESSION_COLUMNS.names, period), tables.scan(VERDICTS, [], period)
    return write_rows(in_order(rows, times, ["start", "session_id"]), SESSION_COLUMNS, file)


def export_requests(workspace: Workspace, file: Path, site: str | None) -> int:
    """Those of every session that is not a crawler's."""
    tables, progress = workspace.tables, workspace.progress.load()
    windows, of_verdict = _windows(progress, site), ["verdict", "session_id"]
    columns = [name for name in REQUEST_COLUMNS.names if name not in of_verdict]
    judged = judged_requests(tables, windows, progress.visitor, [*columns, "source", "offset"], of_verdict)
    rows = judged.map(lambda part: part.filter(~holds(part["verdict"], pc.equal, CRAWLER))).filter(has_rows)
    ordered = in_order(rows, tables.scan(REQUESTS, [], during(windows)), ["ts", "source", "offset"])
    return write_rows(ordered, REQUEST_COLUMNS, file)


def export_list(
    workspace: Workspace, kind: str, file: Path, site: str | None, wanted: tuple[str, ...], as_of: date | None
) -> Listing:
    """`wanted` are the categories of declared crawlers to list."""
    if unknown := sorted(set(wanted) - categories()):
        raise UserError(f"There is no category {unknown[0]}. Choose among {', '.join(sorted(categories()))}.")
    if kind == "robots" and not wanted:
        raise UserError("Say which crawlers the rules are for, as in --category ai,seo.")
    settings, progress = workspace.settings, workspace.progress.load()
    last_days = {}
    for name in _windows(progress, site):
        if kind != "robots" and (sign := progress.sites[name].proxy_sign):
            log.warning("%s adds nothing to the list: its clients look like a proxy or CDN, as %s.", name, sign)
        else:
            last_days[name] = progress.sites[name].recent(1, as_of).end.date()
    for name, day in last_days.items() if kind != "robots" and not as_of else ():
        if (datetime.now(UTC).date() - day).days > settings.blocking.days:
            log.warning("%s's logs end on %s, so its addresses may have changed hands since.", name, day)
    policy = Policy.of(last_days, wanted, settings, Ranges(workspace.ranges_folder), _calibrated(workspace, progress))
    found = (blocklists.agents if kind == "robots" else blocklists.addresses)(workspace.tables, policy)
    with replacing(file) as draft:
        draft.write_text("".join(f"{line}\n" for line in FORMATS[kind](found.entries, settings.blocking.days)))
    return found


def _calibrated(workspace: Workspace, progress: Progress) -> list[str]:
    version = progress.scored_with.version
    return list(Registry(workspace.store).load(version).personal) if version else []


def _windows(progress: Progress, site: str | None) -> Windows:
    progress.require_verdicts()
    progress.require_site(site)
    return {name: [ALL_TIME] for name in progress.sites if site in (None, name)}
