"""The predictors' results as plain figures: what `prefetch evaluate --json` prints."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from tsfinder.columns import Ints
from tsfinder.prefetch.outcomes import Outcome
from tsfinder.resources import TYPES

METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "top_3_accuracy": "Top 3", "change_accuracy": "On changes"}


def figures(outcomes: Mapping[str, Mapping[str, Outcome]], transitions: Mapping[str, Ints]) -> dict[str, Any]:
    """`outcomes` are by site and predictor. Each metric is by predictor, at the top as the mean of sites."""
    sites: dict[str, dict[str, Any]] = {}
    for site, own in sorted(outcomes.items()):
        summaries, counts = {name: outcome.summary() for name, outcome in own.items()}, transitions[site]
        sites[site] = {
            "windows": int(counts.sum()),
            "test_windows": int(own["elman"].confusion.sum()),
            **{m: {name: values[m] for name, values in summaries.items() if m in values} for m in METRICS},
            "types": dict(zip(TYPES, counts.sum(axis=0).tolist(), strict=True)),
            "transitions": counts.tolist(),
        }

    def means(metric: str) -> dict[str, float]:
        names = dict.fromkeys(name for own in sites.values() for name in own[metric])
        return {name: fmean(own[metric][name] for own in sites.values() if name in own[metric]) for name in names}

    return {**{metric: means(metric) for metric in METRICS}, "sites": sites}
