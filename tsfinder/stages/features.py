"""Requests to the sessions and features tables, for the times that new requests can affect."""

import logging
from datetime import timedelta
from typing import Any

from tsfinder.background import in_background
from tsfinder.building.builder import Builder
from tsfinder.building.scope import Scope
from tsfinder.config import Settings, digest
from tsfinder.errors import UserError
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.features.table import feature_hash
from tsfinder.labels.declared import RULES_VERSION
from tsfinder.labels.labeller import Labeller
from tsfinder.schemas import DAILY_COUNTS, FEATURES, SESSIONS, SOURCES
from tsfinder.sessions.windows import ALL_TIME, Window, Windows, affected_by, midnight
from tsfinder.stages.batches import settled_progress
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import all_rows

log = logging.getLogger(__name__)

_USUAL_LINE = 400
"""Bytes. A longer line weighs as several requests when buckets are sized."""


def build_features(workspace: Workspace, labeller: Labeller) -> int | None:
    """Returns how many sessions were built, or None if all were up to date."""
    from tsfinder.spark import sessionizing

    settings, progress = workspace.settings, settled_progress(workspace)
    progress.require_requests()
    built_with = _built_with(progress, settings, labeller)
    if not (windows := _due(progress, built_with, settings)):
        return None
    log.info("Building sessions, path trees and features")
    workspace.progress.save(progress)

    expired = {name: site.expired_before for name, site in progress.sites.items() if site.expired_before}
    scope = Scope.of(windows, expired, workspace.reader, settings.sessions)
    open_since = {name: site.open_since for name, site in progress.sites.items()}
    sizes, tables = _sizes(all_rows(workspace.reader, SOURCES), windows), workspace.tables
    with sessionizing.built(tables, Builder(scope, settings, labeller, open_since), sizes) as (rows, count):
        with in_background(lambda: tables.write(DAILY_COUNTS, rows[DAILY_COUNTS], scope.recounted)):
            tables.write(FEATURES, rows[FEATURES], Period(windows))
        # Write sessions last: a retry reads that table to find what is left to do.
        tables.write(SESSIONS, rows[SESSIONS], Period(windows))

    for name in windows:
        site = progress.sites[name]
        site.changed_days, site.built_with, site.shards = set(), built_with[name], settings.actors.shards
    progress.feature_hash, progress.visitor = feature_hash(settings.sessions), settings.sessions.visitor
    progress.builds += 1
    workspace.progress.save(progress)
    return count


def require_built_with(progress: Progress, settings: Settings) -> None:
    expected = _built_with(progress, settings, Labeller(settings.labels))
    if any(site.built_with != expected[name] for name, site in progress.sites.items()):
        raise UserError(
            "The sessions were built with other `sessions` or `labels` settings, or by another release. "
            "Run `tsfinder features` with these settings first, in a workspace of its own to spare this one."
        )


def _built_with(progress: Progress, settings: Settings, labeller: Labeller) -> dict[str, str]:
    definitions, profile = feature_hash(settings.sessions), settings.model.profile
    since_format_1 = f"+{'' if profile == 'paper' else RULES_VERSION}+{digest(FEATURE_NAMES)}"
    return {
        name: digest(definitions, settings.of_site(name).sessions, labeller.digest, profile) + since_format_1
        for name in progress.sites
    }


def _due(progress: Progress, built_with: dict[str, str], settings: Settings) -> Windows:
    """The windows to build. Those in which sessions can change are marked for scoring."""
    windows, gap = {}, timedelta(minutes=settings.sessions.gap_minutes)
    for name, site in progress.sites.items():
        # Format 1 lacks the rules on agents and some features. Its upgrade, below, adds them and keeps older verdicts.
        expected = built_with[name] if site.shards else built_with[name].partition("+")[0]
        if site.built_with != expected or site.shards not in (0, settings.actors.shards):
            # Until this build is whole, the tables match neither the old settings nor the new.
            windows[name], site.built_with = [ALL_TIME], ""
        elif site.changed_days:
            # A day's last requests can swallow a session of the next, whose trace then leaves the history.
            windows[name] = affected_by(site.changed_days, gap, settings.sessions.history_days + 1)
        site.add_unscored(windows.get(name, []))
        if not site.shards:
            # An upgrade builds the same sessions again, but for those that `expire` cut short. Older verdicts stay.
            windows[name] = [ALL_TIME]
            site.add_unscored([site.recent(settings.training.window_days, None)])
            if site.expired_before:
                site.add_unscored([Window(ALL_TIME.start, midnight(site.expired_before) + gap)])
    return windows


def _sizes(sources: list[dict[str, Any]], windows: Windows) -> dict[str, int]:
    """About how many requests each site has in its windows."""
    sizes = dict.fromkeys(windows, 0)
    for row in sources:
        inside = sum(
            any(w.start <= midnight(day) <= w.end for w in windows.get(row["site"], ())) for day in row["days"]
        )
        if inside:
            weight = max(row["requests"], (row["end_byte"] - row["start_byte"]) // _USUAL_LINE)
            sizes[row["site"]] += weight * inside // len(row["days"])
    return sizes
