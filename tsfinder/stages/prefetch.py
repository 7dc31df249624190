"""Training and evaluating the request-type predictor."""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from tsfinder.columns import Ints
from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.federated.dataset import Client
from tsfinder.federated.rounds import fresh_start, gather, run_rounds, site_weights
from tsfinder.federated.state import State, TrainingProgress
from tsfinder.files import replacing
from tsfinder.prefetch import tasks
from tsfinder.prefetch.figures import figures
from tsfinder.prefetch.outcomes import Outcome
from tsfinder.prefetch.popularity import save_resources
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.prefetch.samples import Samples
from tsfinder.sessions.windows import Windows
from tsfinder.spark import robot_traffic
from tsfinder.spark.clients import SparkClients
from tsfinder.stages.modelling import report_privacy
from tsfinder.stages.workspace import Workspace
from tsfinder.text import counted
from tsfinder.tracking.prefetch import log_prefetch
from tsfinder.tracking.registry import TypeRegistry
from tsfinder.tracking.runs import Run, recording
from tsfinder.tracking.training import log_round

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Trained:
    run: Run
    model: TypeModel
    clients: SparkClients
    members: list[Client]
    transitions: dict[str, Ints]

    def figures(self, settings: Settings, baselines: bool) -> dict[str, Any]:
        work = {
            c: tasks.Compare(self.model.weights_for(c.site), baselines, settings.federated.seed) for c in self.members
        }
        answers, left_out = gather(self.clients, work, settings.federated)
        for client, reason in left_out.items():
            log.warning("Testing left out client %s: %s.", client.name, reason)
        by_site: dict[str, dict[str, Outcome]] = {}
        for client, outcomes in answers.items():
            for name, outcome in outcomes.items():
                totals = by_site.setdefault(client.site, {})
                totals[name] = totals[name] + outcome if name in totals else outcome
        return figures(by_site, self.transitions)


def train(workspace: Workspace, as_of: date | None) -> tuple[int, dict[str, Any]]:
    """Returns the version that it registered, and its figures."""
    settings, windows = _scope(workspace, as_of)
    with _trained(workspace, settings, windows, "prefetch train") as trained:
        found = trained.figures(settings, baselines=False)
        log_prefetch(trained.run, found)
        save_resources(workspace.resources_file, robot_traffic.favourites(workspace.tables, windows, settings))
        return TypeRegistry(workspace.store).promote(trained.model, trained.run.id), found


def evaluate(workspace: Workspace, as_of: date | None) -> dict[str, Any]:
    """Trains afresh, registers nothing, and leaves its figures for the report."""
    settings, windows = _scope(workspace, as_of)
    with _trained(workspace, settings, windows, "prefetch evaluate") as trained:
        log.info("Comparing the predictors")
        found = trained.figures(settings, baselines=True)
        log.info("Replaying later requests through caches")
        splits = {site: trained.clients.splits[site] for site in found["sites"]}
        for site, cache in robot_traffic.replays(workspace.tables, windows, splits, trained.model, settings).items():
            found["sites"][site]["cache"] = cache
        log_prefetch(trained.run, found)
    with replacing(workspace.prefetch_file) as draft:
        draft.write_text(json.dumps(found))
    return found


def _scope(workspace: Workspace, as_of: date | None) -> tuple[Settings, Windows]:
    """The rounds take their shape from `prefetch`, and the rest from `federated`."""
    progress, prefetch = workspace.progress.load(), workspace.settings.prefetch
    progress.require_verdicts()
    shape = prefetch.model_dump(include={"rounds", "learning_rate", "learning_rate_decay", "global_share"})
    settings = progress.as_built(workspace.settings).changed(federated=shape | {"patience": 0})
    return settings, {name: [site.recent(prefetch.window_days, as_of)] for name, site in progress.sites.items()}


@contextmanager
def _trained(workspace: Workspace, settings: Settings, windows: Windows, stage: str) -> Iterator[_Trained]:
    log.info("Cutting windows from robots' sessions")
    with (
        robot_traffic.window_rows(workspace.tables, windows, settings) as (rows, splits),
        closing(SparkClients(rows, splits, settings.federated.clients_per_site, Samples.of, Samples)) as clients,
    ):
        members, transitions = _members(clients, windows, settings)
        with recording(workspace.store, stage, stage) as run:
            run.log_settings(settings, ("prefetch", "federated", "privacy"))
            log.info("Training %s", counted(len(members), "client"))
            first = tasks.Initialise(settings.prefetch.hidden_size, settings.federated.seed)
            start = fresh_start(clients, members, first, settings.federated)
            state, step = (
                State(TrainingProgress(), start, start),
                partial(tasks.Train, settings.prefetch, settings.training.device),
            )
            for done in run_rounds(clients, members, step, settings, state):
                log_round(run, done)
                state = done.state
            report_privacy(run, settings.privacy, state.progress.round)
            personal = site_weights(state.best, members, 0)
            model = TypeModel(dict(settings.sessions.all_extensions), state.best.shared, personal)
            yield _Trained(run, model, clients, members, transitions)


def _members(clients: SparkClients, windows: Windows, settings: Settings) -> tuple[list[Client], dict[str, Ints]]:
    counts, least = clients.ask_all(tasks.Count()), settings.prefetch.min_windows
    totals, transitions = Counter[str](), dict[str, Ints]()
    for client, (known, later, matrix) in counts.items():
        totals[client.site] += known + later
        transitions[client.site] = transitions.get(client.site, 0) + matrix
    for site in sorted(site for site in windows if totals[site] < least):
        log.warning("%s sits out: it has %s from robots, and needs %s.", site, counted(totals[site], "window"), least)
    members = [client for client, (known, _, _) in counts.items() if known and totals[client.site] >= least]
    if not members:
        raise UserError("No site has enough long robot sessions. Ingest more logs, or set prefetch.robots=verdicts.")
    return sorted(members, key=lambda client: client.name), transitions
