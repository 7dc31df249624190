"""The predictors' results as plain figures: what `prefetch evaluate --json` prints."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from tsfinder.columns import Ints
from tsfinder.prefetch.outcomes import Outcome
from tsfinder.resources import TYPES

METRICS = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "top_3_accuracy": "Top 3", "change_accuracy": "On changes"}


def figures(outcomes: Mapping[str, Mapping[str, Outcome]], transitions: Mapping[str, Ints]) -> dict[str, Any]:
    """`outcomes` are by site and predictor. Each metric is by predictor: for each site, and as the sites' mean."""
    sites: dict[str, dict[str, Any]] = {}
    for site, by_predictor in sorted(outcomes.items()):
        summaries, counts = {name: outcome.summary() for name, outcome in by_predictor.items()}, transitions[site]
        sites[site] = {
            "windows": int(counts.sum()),
            "test_windows": int(by_predictor["elman"].confusion.sum()),
            **{m: {name: values[m] for name, values in summaries.items() if m in values} for m in METRICS},
            "types": dict(zip(TYPES, counts.sum(axis=0).tolist(), strict=True)),
            "transitions": counts.tolist(),
        }

    def means(metric: str) -> dict[str, float]:
        by_site = [site[metric] for site in sites.values()]
        names = dict.fromkeys(name for values in by_site for name in values)
        return {name: fmean(values[name] for values in by_site if name in values) for name in names}

    return {**{metric: means(metric) for metric in METRICS}, "sites": sites}
