"""Turning a false-positive budget into each site's thresholds."""

from collections.abc import Mapping

import numpy as np

from tsfinder.columns import Floats
from tsfinder.features.pace import TOLERATED_PEOPLE
from tsfinder.federated.client import Tested
from tsfinder.model.metrics import CUTS
from tsfinder.model.stored import Thresholds

ENOUGH_PEOPLE = 100
"""Held-out visitors. The federation's scores count as this many more at every site, so they decide where it has few."""


def calibrate(held_out: Mapping[str, Tested], budget: float) -> tuple[Thresholds, dict[str, Thresholds]]:
    """The federation's thresholds, and each site's.

    At most `budget` of people and their stripped copies score as crawlers, and at most that share of people
    themselves fail to score as human. Neither threshold crosses 0.5.
    """
    counts = {site: np.stack([tested.by_visitor.humans, tested.people]) for site, tested in held_out.items()}
    people = {site: own[1].sum() for site, own in counts.items()}
    # Each site has an equal say, unless it has too few people itself.
    shares = [own / max(people[site], ENOUGH_PEOPLE) for site, own in counts.items()]
    prior = np.sum(shares, axis=0)
    if not prior[1].any():
        return Thresholds(), {}
    prior *= ENOUGH_PEOPLE / prior[1].sum()

    def thresholds(own: Floats, pace: bool) -> Thresholds:
        return Thresholds(crawler=max(_cut(own[0], budget), 0.5), human=min(_cut(own[1], budget), 0.5), pace=pace)

    unhurried = {site: bool(own.fast_people < TOLERATED_PEOPLE * people[site]) for site, own in held_out.items()}
    return thresholds(prior, False), {site: thresholds(own + prior, unhurried[site]) for site, own in counts.items()}


def _cut(counts: Floats, budget: float) -> float:
    """The lowest score with at most `budget` of the counts above it."""
    above = np.append(np.cumsum(counts[::-1])[::-1], 0)
    return float(CUTS[np.argmax(above <= budget * counts.sum())])
