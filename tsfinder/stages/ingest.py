"""Log files to the requests, rejects and sources tables, each line exactly once."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tsfinder.errors import UserError
from tsfinder.logs import advice
from tsfinder.logs.ledger import Ledger, Plan
from tsfinder.logs.locations import LogFile
from tsfinder.logs.rows import Reading, read_with
from tsfinder.logs.survey import Skipped, Survey
from tsfinder.logs.tally import Tally
from tsfinder.schemas import CORRECTIONS, REJECTS, REQUESTS, SOURCES
from tsfinder.sessions.windows import recent_days
from tsfinder.spark import reading
from tsfinder.spark.predicates import Period
from tsfinder.stages.batches import close_batch, settled_progress
from tsfinder.stages.progress import OpenBatch, Progress, SiteProgress
from tsfinder.stages.workspace import Workspace
from tsfinder.text import counted

log = logging.getLogger(__name__)

_TELLING_REQUESTS = 1000
"""Fewer do not clear a site of looking like a proxy's."""


@dataclass
class Ingested:
    """One site's share of an ingest."""

    plan: Plan
    skipped: list[Skipped]
    files: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """The new lines of each file."""
    total: Tally = field(default_factory=Tally)


def ingest(workspace: Workspace, files: Mapping[str, Sequence[LogFile]]) -> dict[str, Ingested]:
    """`files` are by site. Finding nothing is an error only in a workspace that has nothing."""
    progress = settled_progress(workspace)
    sources = workspace.tables.rows(SOURCES)
    log.info("Reading %s", counted(sum(map(len, files.values())), "file"))
    results = _plan(workspace, files, sources)
    if any(result.plan.segments for result in results.values()):
        _write(workspace, progress, sources, results)
    elif not sources:
        raise UserError(advice.nothing_readable([each for result in results.values() for each in result.skipped]))
    for site, result in results.items():
        _warn(workspace, site, result)
    return results


def _plan(
    workspace: Workspace, files: Mapping[str, Sequence[LogFile]], sources: list[dict[str, Any]]
) -> dict[str, Ingested]:
    tables = workspace.tables
    settings = {site: workspace.settings.of_site(site).ingest for site in files}
    ledgers = {
        site: Ledger(site, (r for r in sources if r["site"] == site), read_with(settings[site])) for site in files
    }
    found = reading.survey(
        tables.context, files, settings, {site: ledger.wanted_marks() for site, ledger in ledgers.items()}
    )
    results = {}
    for site, ledger in ledgers.items():
        own = sorted((each for name, each in found if name == site), key=lambda each: each.name)
        plan = ledger.plan((each for each in own if isinstance(each, Survey)), tables.parallelism)
        results[site] = Ingested(plan, [each for each in own if isinstance(each, Skipped)])
    return results


def _write(
    workspace: Workspace, progress: Progress, sources: list[dict[str, Any]], results: dict[str, Ingested]
) -> None:
    tables = workspace.tables
    segments = [segment for result in results.values() for segment in result.plan.segments]
    replaced = [(site, *each) for site, result in results.items() for each in result.plan.replaced]
    batch = OpenBatch(number=1 + max((row["batch"] for row in sources), default=0), replaced=replaced)
    sites = {site: progress.sites.setdefault(site, SiteProgress()) for site in results}
    readings = {
        site: Reading(workspace.settings.of_site(site).ingest, batch.number, own.expired_before)
        for site, own in sites.items()
    }
    progress.open_batch = batch
    workspace.progress.save(progress)

    requests, get_outcomes = reading.requests(tables.context, segments, readings)
    tables.write(REQUESTS, requests)
    outcomes = get_outcomes()
    new = [readings[segment.site].source_row(segment, outcomes[segment.key].tally) for segment in segments]
    for segment in segments:
        results[segment.site].files[segment.name] += outcomes[segment.key].tally
        results[segment.site].total += outcomes[segment.key].tally
    if any(row["rejects"] for row in new) or tables.version(REJECTS) is None:
        days = {site: own.days | results[site].total.days for site, own in sites.items()}
        newest = {site: recent_days(own, 1, None)[1] for site, own in days.items() if own}
        tables.write(REJECTS, reading.rejects(tables.context, segments, readings, outcomes, newest))

    if tables.version(CORRECTIONS) is None:
        tables.write_rows(CORRECTIONS, [])
    for site, own in sites.items():
        sign, enough = advice.sign_of_proxy(results[site].total), results[site].total.requests >= _TELLING_REQUESTS
        own.proxy_sign = sign if enough else own.proxy_sign or sign

    gives_way_from = {(site, source): offset for site, source, offset in replaced}
    kept = []
    for row in [*sources, *new]:
        superseded = row["first_offset"] >= gives_way_from.get((row["site"], row["source"]), float("inf"))
        if superseded or row["batch"] == batch.number:
            sites[row["site"]].changed_days.update(row["days"])
        if not superseded or row["batch"] == batch.number:
            kept.append(row)
    workspace.progress.save(progress)
    again = {site for site, _, _ in replaced}  # these sites' rows are written anew, without the superseded
    rows = [row for row in kept if row["batch"] == batch.number or row["site"] in again]
    tables.write_rows(SOURCES, rows, Period.of_sites(again) if again else None)
    close_batch(workspace, progress, kept)


def _warn(workspace: Workspace, site: str, result: Ingested) -> None:
    for skipped in result.skipped:
        if skipped.damaged:
            log.warning("%s was not read: %s", skipped.name, skipped.reason)
    for name, lines in result.plan.edited:
        log.warning(
            "%s repeats a known log for at least %s, then differs. The rest counts as new.",
            name,
            counted(lines, "line"),
        )
    for name, tally in result.files.items():
        for warning in advice.about_file(tally, workspace.settings.of_site(site).ingest):
            log.warning("%s: %s", name, warning)
    for warning in advice.about_site(result.total):
        log.warning("%s: %s", site, warning)
