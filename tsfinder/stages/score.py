"""Sessions to verdicts and actors, under the champion. It logs drift to MLflow."""

import logging
from dataclasses import dataclass
from datetime import date

from tsfinder.background import in_background
from tsfinder.config import digest
from tsfinder.errors import UserError
from tsfinder.labels.corrections import Corrections
from tsfinder.labels.identity import Ranges
from tsfinder.report.drift import feature_drift, verdict_drift
from tsfinder.report.traffic import Traffic, traffic_by_site
from tsfinder.schemas import CORRECTIONS, VERDICTS
from tsfinder.sessions.windows import ALL_TIME, Window
from tsfinder.spark import scoring
from tsfinder.stages import summaries
from tsfinder.stages.actors import write_actors
from tsfinder.stages.batches import settled_progress
from tsfinder.stages.progress import Basis, Progress
from tsfinder.stages.starter import champion_or_starter
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import all_rows
from tsfinder.tracking.registry import Registry
from tsfinder.tracking.runs import recording
from tsfinder.verdicts.decision import Judge

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    version: int | None
    is_starter: bool
    traffic: dict[str, Traffic]
    """Of the whole workspace."""


def score(workspace: Workspace, as_of: date | None, everything: bool = False) -> Scored:
    """Scores new sessions. A newer champion or new ranges also score the recent days again; any other change, all."""
    progress = settled_progress(workspace)
    progress.require_sessions()
    registry = Registry(workspace.store)
    if progress.scored_with.version and not registry.versions():
        raise UserError(
            f"The verdicts come from model version {progress.scored_with.version}, but this MLflow store has no model. "
            "Check --workspace and storage.tracking_uri, or run `tsfinder train`."
        )
    version, is_starter = champion_or_starter(workspace, progress.feature_hash)
    model = registry.load(version) if version else None
    if model and model.card.feature_hash != progress.feature_hash:
        raise UserError(
            f"Model version {version} was trained on other feature definitions or session settings than the "
            "features table has. Run `tsfinder train`, or restore the settings and run `tsfinder features`."
        )
    settings, folder = workspace.settings, workspace.ranges_folder
    if settings.verdicts.ranges and not folder.is_dir():
        raise UserError(f"verdicts.ranges = {folder} is not a folder. `tsfinder ranges refresh` creates it.")
    ranges = Ranges(folder)
    basis = Basis(
        version=version,
        is_starter=is_starter,
        allowlists=digest(settings.verdicts.allow_networks, settings.verdicts.allow_agents),
        ranges=digest(ranges.contents),
    )
    if everything or basis != progress.scored_with:
        recent_will_do = not everything and basis.follows(progress.scored_with)
        for site in progress.sites.values():
            site.add_unscored([site.recent(settings.training.window_days, as_of) if recent_will_do else ALL_TIME])
        progress.scored_with = basis
        workspace.progress.save(progress)

    windows = {name: site.unscored for name, site in progress.sites.items() if site.unscored}
    if windows:
        log.info("Scoring sessions")
        due = Period(windows)
        lacking = [name for name, site in progress.sites.items() if site.lacks_referrers_or_assets]
        proxied = [name for name, site in progress.sites.items() if site.proxy_sign]
        judge = Judge(model, version, lacking, settings.verdicts, ranges if ranges.contents else None, proxied)
        recent = Period({name: [Window(progress.sites[name].open_since, ALL_TIME.end)] for name in windows})
        tables, corrections = workspace.tables, Corrections(all_rows(workspace.reader, CORRECTIONS))
        with in_background(lambda: write_actors(workspace, windows)):
            scoring.score(tables, due, recent, judge, corrections)
    scored = Scored(version, is_starter, traffic_by_site(summaries.daily_verdicts(workspace.reader)))
    if windows:
        _log_drift(workspace, progress, scored, as_of)
        for site in progress.sites.values():
            site.mark_scored()
        workspace.progress.save(progress)
    return scored


def _log_drift(workspace: Workspace, progress: Progress, scored: Scored, as_of: date | None) -> None:
    days = workspace.settings.training.window_days
    windows = {name: [site.recent(days, as_of)] for name, site in progress.sites.items()}
    newest = {name: window.end.date() for name, [window] in windows.items()}
    moments = summaries.feature_moments(workspace.reader, windows, newest)
    metrics: dict[str, float] = {}
    for site, traffic in scored.traffic.items():
        shares = verdict_drift(traffic, windows[site][0].start.date(), newest[site])
        metrics |= {f"verdicts/{site}/{name}": value for name, value in shares.items()}
        if (site, True) in moments and (site, False) in moments:
            shifts = feature_drift(moments[site, True], moments[site, False])
            metrics |= {f"feature_drift/{site}/{name}": value for name, value in shifts.items()}
            metrics[f"largest_feature_drift/{site}"] = max(map(abs, shifts.values()))
    with recording(workspace.store, "score", f"score to {max(newest.values())}") as run:
        run.log_params({"model_version": scored.version, "delta.verdicts_version": workspace.reader.version(VERDICTS)})
        run.log_metrics(metrics)
