"""Opening and closing an ingest batch. Its rows count if, and only if, the sources table has the batch."""

from typing import Any

from tsfinder.logs.advice import FEW_ASSETS
from tsfinder.schemas import REJECTS, REQUESTS, ROW_DIGESTS, SOURCES
from tsfinder.stages.progress import OpenBatch, Progress, SiteProgress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import Period, from_offsets
from tsfinder.storage.reader import all_rows


def settled_progress(workspace: Workspace) -> Progress:
    """The progress record, after finishing or undoing an ingest that was interrupted."""
    progress = workspace.progress.load()
    if progress.open_batch:
        _close_batch(workspace, progress, all_rows(workspace.reader, SOURCES))
    return progress


def open_batch(workspace: Workspace, progress: Progress, number: int, replaced: list[tuple[str, int, int]]) -> None:
    progress.open_batch = OpenBatch(number=number, replaced=replaced)
    workspace.progress.save(progress)


def commit_batch(
    workspace: Workspace, progress: Progress, sources: list[dict[str, Any]], new: list[dict[str, Any]]
) -> None:
    """Adds the `new` rows to the sources table, once their lines are in the others."""
    assert progress.open_batch
    gives_way_from = {(site, source): offset for site, source, offset in progress.open_batch.replaced}
    kept, superseded = list[dict[str, Any]](), list[dict[str, Any]]()
    for row in sources:
        gives_way = row["first_offset"] >= gives_way_from.get((row["site"], row["source"]), float("inf"))
        (superseded if gives_way else kept).append(row)
    for row in (*superseded, *new):
        progress.sites[row["site"]].changed_days.update(row["days"])
    workspace.progress.save(progress)
    # To drop the superseded in the same commit, all rows of the batch's sites are written anew.
    rewritten = {row["site"] for row in (*superseded, *new)} if superseded else set()
    rows = [*(row for row in kept if row["site"] in rewritten), *new]
    workspace.tables.write_rows(SOURCES, rows, Period.of_sites(rewritten) if rewritten else None)
    _close_batch(workspace, progress, [*kept, *new])


def _close_batch(workspace: Workspace, progress: Progress, sources: list[dict[str, Any]]) -> None:
    if batch := progress.open_batch:
        committed = any(row["batch"] == batch.number for row in sources)
        superseded = f"batch < {batch.number} AND ({from_offsets(batch.replaced)})"
        for table in (REQUESTS, REJECTS, ROW_DIGESTS) if batch.replaced or not committed else ():
            if workspace.reader.version(table) is not None:
                workspace.tables.delete(table, superseded if committed else f"batch = {batch.number}")
    by_site: dict[str, list[dict[str, Any]]] = {}
    for row in sources:
        by_site.setdefault(row["site"], []).append(row)
    for name, rows in by_site.items():
        _describe(progress.sites.setdefault(name, SiteProgress()), rows)
    progress.sites = {name: site for name, site in sorted(progress.sites.items()) if site.days}
    progress.open_batch = None
    workspace.progress.save(progress)


def _describe(site: SiteProgress, sources: list[dict[str, Any]]) -> None:
    requests = sum(row["requests"] for row in sources)
    with_referrers = sum(row["requests"] for row in sources if "referrer" in row["fields"])
    site.days = {day for row in sources for day in row["days"]} or site.days
    site.raw_bytes = sum(row["end_byte"] - row["start_byte"] for row in sources)
    site.lacks_referrers_or_assets = (
        with_referrers < requests / 2 or sum(row["assets"] for row in sources) < FEW_ASSETS * requests
    )
