"""Metrics from counts of scores, so that a client reports aggregates and never a session."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

import numpy as np

from tsfinder.columns import Bools, Floats

BINS = 1200
_LOG_ODDS_RANGE = 12.0

CUTS = np.append(1 / (1 + np.exp(-np.linspace(-_LOG_ODDS_RANGE, _LOG_ODDS_RANGE, BINS + 1)[:-1])), 1.0)
"""The scores at the edges of the bins."""


def _empty() -> Floats:
    return np.zeros(BINS)


@dataclass(frozen=True)
class ScoreCounts:
    """Sessions, or their weights, by label and by bin of log-odds. The upper half of the bins scores over 0.5."""

    crawlers: Floats = field(default_factory=_empty)
    humans: Floats = field(default_factory=_empty)
    total_loss: float = 0.0

    @classmethod
    def of(cls, log_odds: Floats, is_crawler: Bools, weights: Floats | None = None) -> Self:
        position = np.floor((np.nan_to_num(log_odds) / _LOG_ODDS_RANGE + 1) * BINS / 2)
        bins = position.clip(0, BINS - 1).astype(np.int64)
        weights = np.ones(len(bins)) if weights is None else weights
        loss = np.logaddexp(0, np.where(is_crawler, -log_odds, log_odds)) @ weights
        crawlers, humans = (np.bincount(bins, weights * mask, BINS).astype(float) for mask in (is_crawler, ~is_crawler))
        return cls(crawlers, humans, float(loss))

    def __add__(self, other: "ScoreCounts") -> "ScoreCounts":
        return ScoreCounts(
            self.crawlers + other.crawlers, self.humans + other.humans, self.total_loss + other.total_loss
        )

    @property
    def sessions(self) -> int:
        return round(self.crawlers.sum() + self.humans.sum())

    @property
    def has_both_classes(self) -> bool:
        return bool(self.crawlers.any() and self.humans.any())

    def confusion(self) -> Floats:
        """[label, prediction] at a score of 0.5, human first."""
        return np.array([counts.reshape(2, -1).sum(axis=1) for counts in (self.humans, self.crawlers)])

    def flagged(self) -> tuple[Floats, Floats]:
        """Crawlers and humans at or above each cut, from the highest cut down."""
        crawlers, humans = (np.cumsum([0, *counts[::-1]]) for counts in (self.crawlers, self.humans))
        return crawlers, humans

    def roc(self) -> tuple[Floats, Floats]:
        """False-positive rate and recall."""
        crawlers, humans = self.flagged()
        return humans / humans[-1], crawlers / crawlers[-1]

    def recall_at(self, false_positive_rate: float) -> float:
        rates, recalls = self.roc()
        return float(np.interp(false_positive_rate, rates, recalls))

    def summary(self) -> dict[str, float]:
        """Crawlers are the positives. A metric that is undefined for these sessions is left out."""
        (_, false_alarms), (missed, caught) = self.confusion().tolist()
        metrics = {"loss": self.total_loss / self.sessions} if self.sessions else {}
        if caught + missed:
            metrics["precision"] = caught / (caught + false_alarms) if caught else 0.0
            metrics["recall"] = caught / (caught + missed)
            metrics["f1"] = 2 * caught / (2 * caught + false_alarms + missed)
        if self.has_both_classes:
            metrics["auc"] = float(np.trapezoid(*self.roc()[::-1]))
        return metrics


def mean_metrics(counts: Iterable[ScoreCounts]) -> dict[str, float]:
    """Each metric's mean, over the counts for which it is defined."""
    return means_of([each.summary() for each in counts])


def means_of(summaries: Collection[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for summary in summaries for name in summary)
    return {name: fmean(summary[name] for summary in summaries if name in summary) for name in names}
