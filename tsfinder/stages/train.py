"""Federated rounds over the features, ending in a registered model that may become the champion."""

import logging
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date

from tsfinder.config import Settings, digest
from tsfinder.federated.assessment import assess, compare
from tsfinder.federated.calibration import ENOUGH_PEOPLE, calibrate
from tsfinder.federated.client import Count, Initialise, detector_step
from tsfinder.federated.dataset import Census, Client
from tsfinder.federated.rounds import fresh_start, run_rounds, site_weights
from tsfinder.federated.state import Snapshot, Standing, State
from tsfinder.model.metrics import ScoreCounts, mean_metrics
from tsfinder.model.stored import Card, Model
from tsfinder.schemas import FEATURES, SESSIONS
from tsfinder.sessions.windows import Window
from tsfinder.spark.clients import SparkClients, detector_clients
from tsfinder.spark.labelled import labelled_rows
from tsfinder.stages.batches import settled_progress
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.text import counted
from tsfinder.tracking.registry import Registry
from tsfinder.tracking.runs import Run, recording
from tsfinder.tracking.training import log_calibration, log_round, log_test

log = logging.getLogger(__name__)

_ALL_DAYS = 1_000_000


@dataclass(frozen=True)
class Trained:
    outcome: str
    """One or two sentences."""
    tested: dict[str, ScoreCounts] = field(default_factory=dict)


def train(workspace: Workspace, as_of: date | None) -> Trained:
    settings, tables = workspace.settings, workspace.tables
    progress = settled_progress(workspace)
    progress.require_sessions()
    registry = Registry(workspace.store)
    newest = {name: site.recent(1, as_of).end for name, site in progress.sites.items()}
    job = digest(progress.builds, progress.feature_hash, newest, settings.model, settings.training, settings.federated)
    versions = registry.versions()
    if versions and versions[-1].job == job and versions[-1].outcome and not workspace.checkpoint_file.exists():
        return Trained(f"Nothing has changed since model version {versions[-1].number} was trained.")

    checkpoint = _checkpoint(workspace, job)
    champion = _champion(registry, progress, checkpoint)
    windows = {name: [window] for name, window in _windows(progress, champion, settings, as_of).items()}
    rows, splits = labelled_rows(tables, windows, settings)
    from_evidence = settings.model.profile == "default"
    with closing(detector_clients(rows, splits, settings.federated.clients_per_site, from_evidence)) as clients:
        members = eligible(clients.ask_all(Count()), progress, settings.training.min_per_class)
        if not members:
            if not champion:  # one for other features would only stop `score`
                registry.retire_champion()
            kept = (
                "the current model stays"
                if champion
                else "verdicts come from agent lists, /robots.txt and campaigns alone"
            )
            log.warning("No site has enough sessions of both classes to train on, so %s.", kept)
            return Trained("No model was trained.")
        clients.warm_up()
        resume = checkpoint.standing.run_id if checkpoint else None
        with recording(workspace.store, "train", f"train to {max(newest.values()).date()}", resume) as run:
            run.log_settings(settings)
            for table in (FEATURES, SESSIONS):
                run.log_table_read(table.name, tables.uri(table), tables.version(table))
            if not checkpoint or run.id != resume:
                checkpoint = _first_state(Standing(job=job, run_id=run.id), clients, members, champion, settings)
                checkpoint.save(workspace.checkpoint_file)
            state = _run_rounds(workspace, run, clients, members, checkpoint)

            model = _assemble(state, clients, members, champion, progress, settings)
            if from_evidence:
                model = _calibrated(run, clients, members, model, settings)
            tested = {
                site: own.sessions
                for site, own in assess(clients, members, model, model.card.seen_until, settings).items()
            }
            promote, reason = _promotion(run, clients, members, model, champion, settings)
            number = registry.register(model, run.id, job)
            outcome = f"Model version {number} {'is now' if promote else 'is not'} the champion: {reason}."
            log_test(run, tested, state.standing, sum(site.raw_bytes for site in progress.sites.values()), outcome)
            if not promote and champion and champion.card.budget != model.card.budget:
                log.warning(
                    "The champion keeps its own thresholds. To use the new budget: tsfinder model rollback --to %d",
                    number,
                )
            registry.decide(number, promote, reason)
    workspace.checkpoint_file.unlink()
    return Trained(outcome, tested)


def _checkpoint(workspace: Workspace, job: str) -> State | None:
    """Where this same job was interrupted, if it was."""
    state = State.load(workspace.checkpoint_file) if workspace.checkpoint_file.exists() else None
    return state if state and state.standing.job == job else None


def _champion(registry: Registry, progress: Progress, checkpoint: State | None) -> Model | None:
    """The model to start from and to beat, if there is one for these features."""
    number = registry.champion()
    for version in registry.versions() if checkpoint else ():
        if checkpoint and version.number == number and version.run_id == checkpoint.standing.run_id:
            number = version.replaced  # the interrupted attempt got as far as promoting its own model
    model = registry.load(number) if number else None
    return model if model and model.card.feature_hash == progress.feature_hash else None


def _windows(progress: Progress, champion: Model | None, settings: Settings, as_of: date | None) -> dict[str, Window]:
    """A site's first training takes all its days, and later ones the recent."""
    known = champion.personal if champion else {}
    return {
        name: site.recent(settings.training.window_days if name in known else _ALL_DAYS, as_of)
        for name, site in progress.sites.items()
    }


def eligible(census: Mapping[Client, Census], progress: Progress, least: int) -> list[Client]:
    crawlers, humans = Counter[str](), Counter[str]()
    for client, counts in census.items():
        crawlers[client.site] += counts.crawlers
        humans[client.site] += counts.humans
    enough = {site for site in progress.sites if min(crawlers[site], humans[site]) >= least}
    for site in sorted(progress.sites.keys() - enough):
        message = "%s sits out: its training period has %s crawler and %s human sessions, and needs %s of each."
        log.warning(message, site, f"{crawlers[site]:,}", f"{humans[site]:,}", least)
    members = [
        client for client, counts in census.items() if client.site in enough and counts.crawlers + counts.humans > 1
    ]
    return sorted(members, key=lambda client: client.name)


def _same_network(champion: Model | None, settings: Settings) -> Model | None:
    shape = {"profile", "referrer_shares", "cell", "parts", "hidden_size", "width"}
    same = champion and champion.card.network.model_dump(include=shape) == settings.model.model_dump(include=shape)
    return champion if same else None


def _first_state(
    standing: Standing, clients: SparkClients, members: list[Client], champion: Model | None, settings: Settings
) -> State:
    if base := _same_network(champion, settings):
        start = Snapshot(base.shared, {c.name: base.personal[c.site] for c in members if c.site in base.personal})
    else:
        start = fresh_start(clients, members, Initialise(settings.model, settings.federated.seed), settings.federated)
    return State(standing, start, start)


def _run_rounds(workspace: Workspace, run: Run, clients: SparkClients, members: list[Client], state: State) -> State:
    resumed = f", resuming after round {state.standing.round}" if state.standing.round else ""
    log.info("Training %s%s", counted(len(members), "client"), resumed)
    warned = False
    for done in run_rounds(clients, members, detector_step(workspace.settings), workspace.settings.federated, state):
        state = done.state
        log_round(run, done)
        state.save(workspace.checkpoint_file)
        number = state.standing.round
        for client, reason in done.left_out.items():
            log.warning("Round %d left out client %s: %s.", number, client.name, reason)
        if not warned and (warned := any(u.gpu is not None and u.device == "cpu" for u in done.updates.values())):
            log.warning("Spark assigned GPUs, but clients train on the CPU. Check the driver and training.device.")
        validation = mean_metrics(update.personal for update in done.updates.values())
        figures = ", ".join(
            f"{title} {validation[key]:.3f}" for key, title in (("loss", "loss"), ("f1", "F1")) if key in validation
        )
        log.info(
            "Round %d of at most %d: validation %s", number, workspace.settings.federated.rounds, figures or "is empty"
        )
    return state


def _assemble(
    state: State,
    clients: SparkClients,
    members: list[Client],
    champion: Model | None,
    progress: Progress,
    settings: Settings,
) -> Model:
    """A site that sat this training out keeps the weights it had."""
    base = _same_network(champion, settings)
    seen_until = dict(base.card.seen_until) if base else {}
    for site in {client.site for client in members}:
        until = clients.splits[site].validate_until
        seen_until[site] = max(until, seen_until.get(site, until))
    # Evidence yields few people, whom a site's own weights learn by heart. One more step of equation 10 tempers that.
    share = settings.federated.global_share if settings.model.profile == "default" else 0
    card = Card(
        network=settings.model,
        feature_hash=progress.feature_hash,
        seen_until=dict(sorted(seen_until.items())),
        site_thresholds=base.card.site_thresholds if base else {},
    )
    return Model(
        card,
        state.best.shared,
        (base.personal if base else {}) | site_weights(state.best, members, share),
    )


def _calibrated(run: Run, clients: SparkClients, members: list[Client], model: Model, settings: Settings) -> Model:
    held_out = assess(
        clients, members, model, {site: own.train_until for site, own in clients.splits.items()}, settings
    )
    shared, own = calibrate(held_out, settings.training.false_positive_budget)
    for site, tested in held_out.items():
        if (people := round(tested.people.sum())) < ENOUGH_PEOPLE:
            cure = (
                "lean on the federation's" if len(held_out) > 1 else "are rough. More logs, or more sites, would help"
            )
            log.warning("%s has too few held-out people (%d) to estimate its thresholds, which %s.", site, people, cure)
    card = model.card.model_copy(
        update={
            "budget": settings.training.false_positive_budget,
            "thresholds": shared,
            "site_thresholds": model.card.site_thresholds | own,
        }
    )
    log_calibration(run, card, held_out)
    return replace(model, card=card)


def _promotion(
    run: Run, clients: SparkClients, members: list[Client], model: Model, champion: Model | None, settings: Settings
) -> tuple[bool, str]:
    if champion is None:
        return True, "there was none to compare it with"
    comparison = compare(clients, members, model, champion, settings)
    if comparison is None:
        return False, "no site has recent crawlers and humans that neither model has seen"
    run.log_metrics(
        {"promotion/candidate_recall": comparison.candidate, "promotion/champion_recall": comparison.champion}
    )
    rate = f"{settings.training.false_positive_budget * 100:g}%"
    return (
        comparison.no_worse,
        f"its recall at {rate} false positives is {comparison.candidate:.3f}, against {comparison.champion:.3f}",
    )
