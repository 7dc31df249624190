"""The experiments' results as plain figures: what `evaluate --json` prints."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tsfinder.evaluation.experiments import Result
from tsfinder.model.metrics import ScoreCounts, mean_metrics


def figures(results: Sequence[Result], withheld: Result) -> dict[str, Any]:
    """The first result is the headline. Results that share a name are repeats with different seeds."""
    headline = results[0]
    by_name: dict[str, list[Result]] = {}
    for result in results:
        by_name.setdefault(result.name, []).append(result)
    families = {site: counts.summary()["recall"] for site, counts in withheld.sites.items() if counts.sessions}
    sites = {
        site: {"sessions": counts.sessions, **counts.summary(), "withheld_family_recall": families.get(site)}
        for site, counts in headline.sites.items()
    }
    return {
        **{f"site_mean_{name}": value for name, value in mean_metrics(headline.sites.values()).items()},
        "withheld_family_recall": fmean(families.values()) if families else None,
        "withheld_family_sessions": sum(withheld.sites.values(), ScoreCounts()).sessions,
        "sites": sites,
        "experiments": {name: _over_seeds(repeats) for name, repeats in by_name.items()},
    }


def _over_seeds(results: Sequence[Result]) -> dict[str, Any]:
    means = [mean_metrics(result.sites.values()) for result in results]
    return {
        **{
            name: fmean(mean[name] for mean in means)
            for name in ("precision", "recall", "f1", "auc")
            if name in means[0]
        },
        "f1_by_seed": [mean["f1"] for mean in means if "f1" in mean],
        "bytes_moved": results[0].bytes_moved,
    }
