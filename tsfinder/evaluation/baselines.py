"""Simpler detectors, as tasks that a client runs on its own sessions."""

from dataclasses import dataclass, field

import numpy as np

from tsfinder.columns import Floats
from tsfinder.federated.dataset import Dataset, Split
from tsfinder.model.metrics import ScoreCounts

PAGES_A_DAY = 800
BURST_PAGES, BURST_PAGES_A_MINUTE = 10, 30


@dataclass(frozen=True)
class Agreement:
    sessions: ScoreCounts = field(default_factory=ScoreCounts)
    unseen: ScoreCounts = field(default_factory=ScoreCounts)
    """Those whose visitor has no session in the training period."""

    def __add__(self, other: "Agreement") -> "Agreement":
        return Agreement(self.sessions + other.sessions, self.unseen + other.unseen)


@dataclass(frozen=True)
class NoReferrer:
    """A session is a crawler's if none of its requests has a referrer."""

    def run(self, data: Dataset, split: Split, gpu: str | None) -> Agreement:
        referred = sum(data.inputs.unscaled(f"{origin}_share") for origin in ("outside", "followed"))
        return _agreement(np.where(referred > 0, -1.0, 1.0), data, split)


@dataclass(frozen=True)
class RateRules:
    """As in Wikimedia's classifier: too many pages in a day, or a fast run of them."""

    def run(self, data: Dataset, split: Split, gpu: str | None) -> Agreement:
        pages = np.round(data.inputs.unscaled("requests") * data.inputs.unscaled("page_share"))
        minutes = np.round(data.inputs.unscaled("duration")) / 60
        day = np.unique(np.stack([data.visitor, data.start // 86400]), axis=1, return_inverse=True)[1].ravel()
        busy = np.bincount(day, pages)[day] > PAGES_A_DAY
        fast = (pages >= BURST_PAGES) & (pages >= BURST_PAGES_A_MINUTE * minutes)
        return _agreement(np.where(busy | fast, 1.0, -1.0), data, split)


@dataclass(frozen=True)
class BoostedTrees:
    """Trained by each client alone, on the network's features but not its sequence of steps."""

    seed: int

    def run(self, data: Dataset, split: Split, gpu: str | None) -> Agreement:
        from sklearn.ensemble import HistGradientBoostingClassifier

        known = data.between(None, split.validate_until)
        if len(set(data.is_crawler[known])) < 2:
            return Agreement()
        trees = HistGradientBoostingClassifier(random_state=self.seed)
        trees.fit(data.inputs.features[known], data.is_crawler[known])
        return _agreement(trees.decision_function(data.inputs.features), data, split)


def _agreement(log_odds: Floats, data: Dataset, split: Split) -> Agreement:
    """`log_odds` are for all the client's rows."""
    rows = data.between(split.validate_until, None)
    unseen = rows[data.is_unseen(rows, split.validate_until)]
    return Agreement(*(ScoreCounts.of(log_odds[chosen], data.is_crawler[chosen]) for chosen in (rows, unseen)))
