"""Simpler detectors, as tasks that a client runs on its own sessions."""

from dataclasses import dataclass

import numpy as np

from tsfinder.federated.dataset import Dataset, Split
from tsfinder.model.metrics import ScoreCounts

PAGES_A_DAY = 800
BURST_PAGES, BURST_PAGES_A_MINUTE = 10, 30


@dataclass(frozen=True)
class RateRules:
    """As in Wikimedia's classifier: too many pages in a day, or a fast run of them."""

    def run(self, data: Dataset, split: Split, gpu: str | None) -> ScoreCounts:
        pages = np.round(data.inputs.unscaled("requests") * data.inputs.unscaled("page_share"))
        minutes = np.round(data.inputs.unscaled("duration")) / 60
        day = np.unique(np.stack([data.visitor, data.start // 86400]), axis=1, return_inverse=True)[1].ravel()
        busy = np.bincount(day, pages)[day] > PAGES_A_DAY
        fast = (pages >= BURST_PAGES) & (pages >= BURST_PAGES_A_MINUTE * minutes)
        rows = data.between(split.validate_until, None)
        return ScoreCounts.of(np.where(busy | fast, 1.0, -1.0)[rows], data.is_crawler[rows])


@dataclass(frozen=True)
class BoostedTrees:
    """Trained by each client alone, on the network's features but not its sequence of steps."""

    seed: int

    def run(self, data: Dataset, split: Split, gpu: str | None) -> ScoreCounts:
        from sklearn.ensemble import HistGradientBoostingClassifier

        known, rows = data.between(None, split.validate_until), data.between(split.validate_until, None)
        if not len(rows) or len(set(data.is_crawler[known])) < 2:
            return ScoreCounts()
        trees = HistGradientBoostingClassifier(random_state=self.seed)
        trees.fit(data.inputs.features[known], data.is_crawler[known])
        return ScoreCounts.of(trees.decision_function(data.inputs.features[rows]), data.is_crawler[rows])
