"""The report, in the workspace; and in MLflow, without anything from the logs but counts."""

import json
import logging
from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any

from tsfinder.files import replacing
from tsfinder.logs.advice import FEW_ASSETS
from tsfinder.model.stored import Model
from tsfinder.report import page
from tsfinder.report.overview import Overview
from tsfinder.schemas import SOURCES
from tsfinder.sessions.windows import ALL_TIME, Window, midnight
from tsfinder.spark import judged
from tsfinder.stages import summaries
from tsfinder.stages.explain import explained
from tsfinder.stages.progress import SiteProgress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.reader import all_rows
from tsfinder.tracking.registry import Registry
from tsfinder.tracking.runs import recording
from tsfinder.tracking.training import site_metrics

log = logging.getLogger(__name__)

_HABIT_REQUESTS, _HABIT_DAYS = 2_000_000, 7
"""Habits need every request, so they cover the latest days that have this many, and at least a week."""


def report(workspace: Workspace) -> Path:
    progress = workspace.progress.load()
    progress.require_verdicts()
    tables, registry = workspace.tables, Registry(workspace.store)
    log.info("Writing the report")
    overviews, rejects = judged.overviews(tables), summaries.reject_reasons(workspace.reader)
    sources = all_rows(workspace.reader, SOURCES)
    versions = {version.number: version for version in registry.versions()}
    version = versions.get(progress.scored_with.version or 0)
    model = registry.load(version.number) if version else None
    metrics = site_metrics(workspace.store, version.run_id, overviews) if version else {}
    prefetch = json.loads(workspace.prefetch_file.read_text())["sites"] if workspace.prefetch_file.exists() else {}
    sites = [
        page.Site(
            name,
            overviews[name],
            _quality([row for row in sources if row["site"] == name], rejects[name], progress.sites[name]),
            _trust(name, version.number, model, metrics[name]) if version and model else None,
            _habits_since(overviews[name]),
            prefetch.get(name),
        )
        for name in sorted(overviews, key=lambda name: (-overviews[name].total("requests").total(), name))
    ]
    detailed = sites[: page.DETAILED_SITES]
    windows = {site.name: [Window(midnight(site.habits_since), ALL_TIME.end)] for site in detailed}
    habits = judged.habits_by_site(tables, windows, progress.as_built(workspace.settings))
    people = [row for site in detailed for row in site.overview.people]
    cases = explained(workspace, progress, [row for site in detailed for row in site.examples], people)
    for site in detailed:
        site.habits, site.cases = habits[site.name], cases

    with replacing(workspace.report_file) as draft:
        draft.write_text(page.render(sites, private=True), encoding="utf-8")
    newest = max(max(site.days) for site in progress.sites.values())
    with recording(workspace.store, "report", f"report to {newest}") as run:
        run.log_page("report", page.render(sites, private=False))
    return workspace.report_file


def _habits_since(overview: Overview) -> date:
    daily = Counter[date]()
    for (day, _), count in overview.daily["requests"].items():
        daily[day] += count
    days, total = overview.days[::-1], 0
    for number, day in enumerate(days, 1):
        total += daily[day]
        if total >= _HABIT_REQUESTS and number >= _HABIT_DAYS:
            return day
    return days[-1]


def _quality(sources: list[dict[str, Any]], rejects: Counter[str], site: SiteProgress) -> page.Quality:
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
    return page.Quality(sum(row["lines"] for row in sources), rejects, warnings)


def _trust(site: str, version: int, model: Model, metrics: dict[str, float]) -> page.Trust:
    cuts = model.card.thresholds_for(site)
    return page.Trust(version, site in model.personal, cuts.human, cuts.crawler, model.card.budget, metrics)
