"""Closing an ingest batch. Its rows count if, and only if, the sources table has the batch."""

from typing import Any

from tsfinder.logs.advice import FEW_ASSETS
from tsfinder.schemas import REJECTS, REQUESTS, SOURCES
from tsfinder.spark.predicates import from_offsets
from tsfinder.stages.progress import Progress, SiteProgress
from tsfinder.stages.workspace import Workspace


def settled_progress(workspace: Workspace) -> Progress:
    """The progress record, after finishing or undoing an ingest that was interrupted."""
    progress = workspace.progress.load()
    if progress.open_batch:
        close_batch(workspace, progress, workspace.tables.rows(SOURCES))
    return progress


def close_batch(workspace: Workspace, progress: Progress, sources: list[dict[str, Any]]) -> None:
    if batch := progress.open_batch:
        committed = any(row["batch"] == batch.number for row in sources)
        superseded = f"batch < {batch.number} AND ({from_offsets(batch.replaced)})"
        for table in (REQUESTS, REJECTS) if batch.replaced or not committed else ():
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
