"""Experiments on a workspace's sessions. They change no table and no model, and are logged to MLflow."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from typing import Any

from tsfinder.errors import UserError
from tsfinder.evaluation.experiments import Bench
from tsfinder.evaluation.figures import figures
from tsfinder.federated.client import Count
from tsfinder.sessions.windows import ALL_TIME
from tsfinder.spark import labelled
from tsfinder.spark.clients import detector_clients
from tsfinder.stages.modelling import eligible
from tsfinder.stages.workspace import Workspace
from tsfinder.tracking.evaluation import log_evaluation
from tsfinder.tracking.registry import Registry
from tsfinder.tracking.runs import recording

_SMALL_SITE_SEEDS = 3
"""On so few sessions, two seeds can differ by more than federation gains."""


def evaluate(workspace: Workspace, extras: Collection[str], seeds: int) -> dict[str, Any]:
    # No experiment stops early, so the sessions that would decide that are trained on.
    settings, tables = workspace.settings.changed(training={"validation_share": 0}), workspace.tables
    progress = workspace.progress.load()
    progress.require_sessions()
    windows = {site: [ALL_TIME] for site in progress.sites}
    rows, splits = labelled.labelled_rows(tables, windows, settings, corrections=None)
    with closing(detector_clients(rows, splits, settings.federated.clients_per_site, from_evidence=False)) as clients:
        members = eligible(clients.ask_all(Count()), progress.sites, settings.training.min_per_class)
        if not members:
            raise UserError("No site has enough listed and unlisted sessions to evaluate on. Ingest more logs.")
        with recording(workspace.store, "evaluate", "evaluate") as run:
            run.log_settings(settings)
            bench = Bench(clients, members, clients.splits, settings)
            results = []
            for seeded in _seeded(bench, seeds):
                results.append(seeded.headline())
                results += [seeded.alone()] if "federation" in extras else ()
                results += [seeded.without_sequence()] if "ablations" in extras else ()
            registry = Registry(workspace.store)
            champion = registry.load(number) if (number := registry.champion()) else None
            if champion and champion.card.feature_hash == progress.feature_hash:
                results.append(bench.champion(champion))
            if "federation" in extras:
                pooled = labelled.pooled(rows, {client.site: clients.splits[client.site] for client in members})
                with closing(
                    detector_clients(pooled, {labelled.POOL: labelled.POOL_SPLIT}, 1, from_evidence=False)
                ) as pool:
                    raw_bytes = sum(site.raw_bytes for site in progress.sites.values())
                    results.append(bench.pooled(pool, next(iter(pool.ask_all(Count()))), raw_bytes))
                results += [bench.unpersonalised()]
                results += [result for seeded in _seeded(bench, _SMALL_SITE_SEEDS) for result in seeded.small_sites()]
            results += bench.baselines() if "baselines" in extras else ()
            results += bench.ablations() if "ablations" in extras else ()
            found = figures(results, bench.withheld())
            log_evaluation(run, found, {site: counts.sessions for site, counts in results[0].sites.items()})
    return found


def _seeded(bench: Bench, seeds: int) -> list[Bench]:
    first = bench.settings.federated.seed
    return [replace(bench, settings=bench.settings.changed(federated={"seed": first + n})) for n in range(seeds)]
