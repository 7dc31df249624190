"""The experiments' results as plain figures: what `evaluate --json` prints."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tsfinder.evaluation.baselines import Agreement
from tsfinder.evaluation.experiments import SMALL_ALONE, SMALL_FEDERATED, Result
from tsfinder.model.metrics import mean_metrics, means_of


def figures(results: Sequence[Result], withheld: Result) -> dict[str, Any]:
    """The first result is the headline. Results that share a name are repeats with different seeds."""
    by_name: dict[str, list[Result]] = {}
    for result in results:
        by_name.setdefault(result.name, []).append(result)
    headline, experiments = by_name[results[0].name], {name: _over_seeds(each) for name, each in by_name.items()}
    of_families = {site: counts.sessions for site, counts in withheld.sites.items() if counts.sessions.sessions}
    families = {site: counts.summary()["recall"] for site, counts in of_families.items()}
    sites = {
        site: {
            "sessions": counts.sessions.sessions,
            **means_of([_site_figures(each.sites[site]) for each in headline if site in each.sites]),
            "withheld_family_recall": families.get(site),
        }
        for site, counts in headline[0].sites.items()
    }
    found = {
        **{f"site_mean_{name}": value for name, value in means_of(list(map(_site_means, headline))).items()},
        "unseen_visitor_f1": experiments[results[0].name].get("unseen_visitor_f1"),
        "withheld_family_recall": fmean(families.values()) if families else None,
        "withheld_family_sessions": sum(counts.sessions for counts in of_families.values()),
    }
    if SMALL_ALONE in experiments:
        alone, federated = (experiments[name].get("f1") for name in (SMALL_ALONE, SMALL_FEDERATED))
        found["small_site_lead"] = None if alone is None or federated is None else federated - alone
    return found | {"sites": sites, "experiments": experiments}


def _site_figures(counts: Agreement) -> dict[str, float]:
    unseen = counts.unseen.summary()
    return counts.sessions.summary() | ({"unseen_visitor_f1": unseen["f1"]} if "f1" in unseen else {})


def _site_means(result: Result) -> dict[str, float]:
    return mean_metrics(counts.sessions for counts in result.sites.values())


def _over_seeds(results: Sequence[Result]) -> dict[str, Any]:
    by_seed = [means_of(list(map(_site_figures, result.sites.values()))) for result in results]
    return {
        **{name: value for name, value in means_of(by_seed).items() if name != "loss"},
        "f1_by_seed": [means["f1"] for means in by_seed if "f1" in means],
        "bytes_moved": results[0].bytes_moved,
    }
