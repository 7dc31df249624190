"""Turning a false-positive budget into each site's thresholds."""

from collections.abc import Mapping

import numpy as np

from tsfinder.columns import Floats
from tsfinder.federated.client import Tested
from tsfinder.model.metrics import CUTS
from tsfinder.model.stored import Thresholds

ENOUGH_PEOPLE = 100
"""The held-out people with whom a site's own thresholds weigh as much as the federation's."""

LEAST_CRAWLER_SCORE = 0.2
"""Where people are easy to tell, the budget alone would convict whatever is merely unfamiliar."""


def calibrate(
    held_out: Mapping[str, Tested], budget: float, quantile: float = 0.5
) -> tuple[Thresholds, dict[str, Thresholds]]:
    """The federation's thresholds, and each site's.

    About `budget` of people and their stripped copies score as crawlers, and half that share of people fail to
    score as human. The federation's are a `quantile` of the sites' own, so that one odd site moves no other's.
    """
    people = {site: tested.people.sum() for site, tested in held_out.items()}
    bins = {
        site: np.array([_bin(tested.by_visitor.humans, budget), _bin(tested.people, budget / 2)])
        for site, tested in held_out.items()
        if people[site]
    }
    if not bins:
        return Thresholds(), {}
    # Of two middle sites the lower counts, because a log that hides its readers can only raise a threshold.
    shared = np.quantile([*bins.values()], quantile, axis=0, method="lower")
    by_site = {
        site: _thresholds(np.average([bins.get(site, shared), shared], 0, [count, ENOUGH_PEOPLE]))
        for site, count in people.items()
    }
    return _thresholds(shared), by_site


def _thresholds(bins: Floats) -> Thresholds:
    crawler, human = CUTS[np.round(bins).astype(int)].tolist()
    crawler = max(crawler, LEAST_CRAWLER_SCORE)
    return Thresholds(crawler=crawler, human=min(human, crawler, 0.5))


def _bin(counts: Floats, budget: float) -> int:
    """The lowest with at most `budget` of the counts from it on. Bins are equal steps of log-odds."""
    above = np.append(np.cumsum(counts[::-1])[::-1], 0)
    return int(np.argmax(above <= budget * counts.sum()))
