"""Turning a false-positive budget into each site's thresholds."""

from collections.abc import Mapping

import numpy as np

from tsfinder.columns import Floats
from tsfinder.features.pace import TOLERATED_PEOPLE
from tsfinder.federated.client import Tested
from tsfinder.model.metrics import CUTS
from tsfinder.model.stored import Thresholds

ENOUGH_PEOPLE = 100
"""The held-out people that a site needs to set its thresholds. The federation's scores are added to each site's with
the weight of this many people, so they dominate at a site that has fewer."""


def calibrate(held_out: Mapping[str, Tested], budget: float) -> tuple[Thresholds, dict[str, Thresholds]]:
    """The federation's thresholds, and each site's.

    At most `budget` of people and their stripped copies score as crawlers, and at most that share of people
    themselves fail to score as human. Neither threshold crosses 0.5.
    """
    counts = {site: np.stack([tested.by_visitor.humans, tested.people]) for site, tested in held_out.items()}
    people = {site: histograms[1].sum() for site, histograms in counts.items()}
    # Sites weigh the same in the prior, except that one with fewer than ENOUGH_PEOPLE weighs less.
    shares = [histograms / max(people[site], ENOUGH_PEOPLE) for site, histograms in counts.items()]
    prior = np.sum(shares, axis=0)
    if not prior[1].any():
        return Thresholds(), {}
    prior *= ENOUGH_PEOPLE / prior[1].sum()

    def thresholds(histograms: Floats, pace: bool) -> Thresholds:
        with_copies, people_only = histograms
        crawler, human = _cut(with_copies, budget), _cut(people_only, budget)
        return Thresholds(crawler=max(crawler, 0.5), human=min(human, 0.5), pace=pace)

    few_are_fast = {
        site: bool(tested.fast_people < TOLERATED_PEOPLE * people[site]) for site, tested in held_out.items()
    }
    return thresholds(prior, False), {site: thresholds(counts[site] + prior, few_are_fast[site]) for site in counts}


def _cut(counts: Floats, budget: float) -> float:
    """The lowest score with at most `budget` of the counts above it."""
    above = np.append(np.cumsum(counts[::-1])[::-1], 0)
    return float(CUTS[np.argmax(above <= budget * counts.sum())])
