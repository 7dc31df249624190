"""Requests to the sessions and features tables, for the times that new requests can affect."""

import logging
from datetime import timedelta

from tsfinder.config import digest
from tsfinder.features.table import feature_hash
from tsfinder.labels.finishing import feature_rows
from tsfinder.labels.labeller import Labeller
from tsfinder.schemas import FEATURES, SESSIONS
from tsfinder.sessions.windows import ALL_TIME, affected_by
from tsfinder.spark.contextualizing import add_context
from tsfinder.spark.parts import kept
from tsfinder.spark.predicates import Period
from tsfinder.spark.sessionizing import described_sessions
from tsfinder.stages.batches import settled_progress
from tsfinder.stages.workspace import Workspace

log = logging.getLogger(__name__)


def build_features(workspace: Workspace, labeller: Labeller) -> int | None:
    """Returns how many sessions were built, or None if all were up to date."""
    settings, tables = workspace.settings, workspace.tables
    progress = settled_progress(workspace)
    progress.require_requests()
    gap, definitions = timedelta(minutes=settings.sessions.gap_minutes), feature_hash(settings.sessions)
    built_with = {
        name: digest(definitions, settings.of_site(name).sessions, labeller.digest, settings.model.profile)
        for name in progress.sites
    }
    windows = {}
    for name, site in progress.sites.items():
        if site.built_with != built_with[name]:
            # Until this build is whole, the tables match neither the old settings nor the new.
            windows[name], site.built_with = [ALL_TIME], ""
        elif site.changed_days:
            # A day's last requests can swallow a session of the next, whose trace then leaves the history.
            windows[name] = affected_by(site.changed_days, gap, settings.sessions.history_days + 1)
        site.add_unscored(windows.get(name, []))
    if not windows:
        return None
    log.info("Building sessions, path trees and features")
    workspace.progress.save(progress)

    parcels, past = described_sessions(tables, windows, settings, labeller)
    with kept(parcels) as described:
        sessions, count = add_context(tables, described, windows, past, settings)
        # Sessions go last, because a second attempt starts from them.
        tables.write_each({FEATURES: feature_rows, SESSIONS: lambda part: part}, sessions, Period(windows))

    for name, site in progress.sites.items():
        site.changed_days, site.built_with = set(), built_with[name]
    progress.feature_hash, progress.visitor = definitions, settings.sessions.visitor
    progress.builds += 1
    workspace.progress.save(progress)
    return count
