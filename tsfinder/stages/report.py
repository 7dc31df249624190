"""The report, in the workspace; and in MLflow, without anything from the logs but counts."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.labels.label import HUMAN
from tsfinder.logs.advice import FEW_ASSETS
from tsfinder.model.stored import Model
from tsfinder.report import page
from tsfinder.report.overview import Overview, Row
from tsfinder.report.site import Quality, Site, Trust
from tsfinder.schemas import SOURCES, VERDICTS
from tsfinder.sessions.windows import DAY, Window, midnight
from tsfinder.spark.judged import signatures_by_site
from tsfinder.stages import summaries
from tsfinder.stages.actors import read_actors
from tsfinder.stages.changes import changes_by_site
from tsfinder.stages.explain import explained
from tsfinder.stages.loads import count_loads, read_loads
from tsfinder.stages.progress import Progress, SiteProgress
from tsfinder.stages.rules import propose_rules
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.parts import site_of
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import all_rows, totals
from tsfinder.text import span
from tsfinder.tracking.registry import Registry, Version
from tsfinder.tracking.runs import recording
from tsfinder.tracking.training import site_metrics

log = logging.getLogger(__name__)


def report(workspace: Workspace, since: date | None = None, until: date | None = None) -> Path:
    if since and until and since > until:
        raise UserError(f"--since {since} is after --until {until}.")
    count_loads(workspace)
    progress = workspace.progress.load()
    sites = _sites(workspace, progress, since, until)
    busy = [site for site in sites if site.days]
    log.info("Writing the report")
    if busy:
        _add_rules_and_changes(workspace, busy)
        detailed = page.choose_actors(busy)
        _add_overviews(workspace, busy)
        _add_evidence(workspace, progress, detailed)
        _add_trust(workspace, progress, detailed)
    elif since or until:
        days = [day for site in progress.sites.values() for day in site.days]
        log.warning("The report is empty: no request is from those days. The logs run %s.", span(min(days), max(days)))

    with replacing(workspace.report_file) as draft:
        draft.write_text(page.render(sites, private=True), encoding="utf-8")
    name = f"report to {max(site.days[-1] for site in busy)}" if busy else "report"
    with recording(workspace.store, "report", name) as run:
        run.log_page("report", page.render(sites, private=False))
    return workspace.report_file


def _sites(workspace: Workspace, progress: Progress, since: date | None, until: date | None) -> list[Site]:
    """The busiest first."""
    loads, actors = (_by_site(read(workspace, progress.sites)) for read in (read_loads, read_actors))
    sites = [
        Site(name, loads[name], actors[name], since or date.min, until or site.recent(1, None).end.date())
        for name, site in progress.sites.items()
    ]
    return sorted(sites, key=lambda site: (-site.usage.load.requests, site.name))


def _add_rules_and_changes(workspace: Workspace, sites: Sequence[Site]) -> None:
    """Each site's are those of its own last day, since rules for a day without logs would supersede the real ones."""
    proposals = propose_rules(workspace, {site.name: site.days[-1] for site in sites})
    changes = changes_by_site(workspace, proposals)
    for site in sites:
        site.rules, site.changes = proposals[site.name].rules, changes[site.name]


def _add_overviews(workspace: Workspace, sites: Sequence[Site]) -> None:
    wanted = {site.name: ([actor.id for actor in site.shown], site.days[-1]) for site in sites}

    def summarise(part: pa.Table) -> Overview:
        return Overview.of(part, *wanted[site_of(part)])

    period = Period({site.name: [_window(site.days[0], site.days[-1])] for site in sites})
    found = totals(workspace.reader.summaries(VERDICTS, VERDICTS.schema.names, summarise, period), Overview)
    for site in sites:
        site.overview = found[site.name]


def _add_evidence(workspace: Workspace, progress: Progress, sites: Sequence[Site]) -> None:
    windows = {site.name: [_window(site.signed_since, site.days[-1])] for site in sites}
    owners = {site.name: [HUMAN, *(actor.id for actor in site.shown)] for site in sites}
    signatures = signatures_by_site(workspace.tables, windows, owners, progress.as_built(workspace.settings))
    people = [row for site in sites for row in site.overview.people]
    cases = explained(workspace, progress, [row for site in sites for row in site.examples], people)
    for site in sites:
        site.signatures, site.cases = signatures[site.name], cases


def _add_trust(workspace: Workspace, progress: Progress, sites: Sequence[Site]) -> None:
    sources, rejects = _by_site(all_rows(workspace.reader, SOURCES)), summaries.reject_reasons(workspace.reader)
    prefetch = json.loads(workspace.prefetch_file.read_text())["sites"] if workspace.prefetch_file.exists() else {}
    for site in sites:
        site.quality = _quality(sources[site.name], rejects[site.name], progress.sites[site.name])
        site.prefetch = prefetch.get(site.name)
    registry = Registry(workspace.store)
    if version := next((each for each in registry.versions() if each.number == progress.scored_with.version), None):
        model, metrics = registry.load(version.number), site_metrics(workspace.store, version.run_id, progress.sites)
        for site in sites:
            site.trust = _trust(site.name, version, model, metrics[site.name])


def _window(first: date, last: date) -> Window:
    return Window(midnight(first), midnight(last) + DAY - DAY.resolution)


def _by_site(rows: Iterable[Row]) -> dict[str, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[row["site"]].append(row)
    return found


def _quality(sources: list[dict[str, Any]], rejects: Counter[str], site: SiteProgress) -> Quality:
    requests, warnings = sum(row["requests"] for row in sources), []
    effects = {
        "user_agent": "agent, so no list can name their crawlers",
        "referrer": "referrer, so they form no path trees",
    }
    for name, effect in effects.items():
        if without := sum(row["requests"] for row in sources if name not in row["fields"]):
            warnings.append(f"The format of {without:,} requests has no {effect}.")
    if sum(row["assets"] for row in sources) < FEW_ASSETS * requests:
        warnings.append("Almost no styles, scripts or images are logged, so browsers cannot be known by loading them.")
    if site.proxy_sign:
        warnings.append(f"The clients look like a proxy or CDN: {site.proxy_sign}. Set ingest.trusted_proxies.")
    if future := [day for day in site.days if day > site.recent(1, None).end.date()]:
        warnings.append(f"Requests are dated in the future, {span(min(future), max(future))}.")
    return Quality(sum(row["lines"] for row in sources), rejects, warnings)


def _trust(site: str, version: Version, model: Model, metrics: dict[str, float]) -> Trust:
    cuts = model.card.thresholds_for(site)
    return Trust(
        version.number, site in model.personal, cuts.human, cuts.crawler, model.card.budget, metrics, version.is_starter
    )
