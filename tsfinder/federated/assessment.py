"""Testing a model at the clients, and comparing it with the champion."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean

from tsfinder.config import Settings
from tsfinder.federated.client import Assess, Clients, Tested
from tsfinder.federated.dataset import Client
from tsfinder.federated.rounds import gather
from tsfinder.model.stored import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """Mean recall over sites at the false-positive budget, on sessions that neither model has seen."""

    candidate: float
    champion: float

    @property
    def no_worse(self) -> bool:
        return self.candidate >= self.champion


def assess(
    clients: Clients, members: Sequence[Client], model: Model, after: Mapping[str, datetime], settings: Settings
) -> dict[str, Tested]:
    """Tests each site's sessions that start after `after[site]`, with the weights that would score that site."""
    tasks = {
        client: Assess(model.card.network, model.weights_for(client.site), after[client.site], settings.training.device)
        for client in members
    }
    by_site: dict[str, Tested] = {}
    answers, left_out = gather(clients, tasks, settings.federated) if tasks else ({}, {})
    for client, reason in left_out.items():
        log.warning("Testing left out client %s: %s.", client.name, reason)
    for client, counts in answers.items():
        by_site[client.site] = by_site[client.site] + counts if client.site in by_site else counts
    return by_site


def compare(
    clients: Clients, members: Sequence[Client], candidate: Model, champion: Model, settings: Settings
) -> Comparison | None:
    """None if no site has both crawlers and humans among the sessions that neither model has seen."""
    after = {
        site: max(until, champion.card.seen_until.get(site, until)) for site, until in candidate.card.seen_until.items()
    }
    new, old = (
        {site: tested.by_visitor for site, tested in assess(clients, members, model, after, settings).items()}
        for model in (candidate, champion)
    )
    sites = [
        site for site in new if site in old and new[site].has_both_classes and new[site].sessions == old[site].sessions
    ]
    rate = settings.training.false_positive_budget
    return (
        Comparison(*(fmean(counts[site].recall_at(rate) for site in sites) for counts in (new, old))) if sites else None
    )
