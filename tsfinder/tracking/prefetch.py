"""What the request-type predictor's runs show in MLflow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tsfinder.prefetch.figures import METRICS
from tsfinder.resources import TYPES
from tsfinder.tracking import plots
from tsfinder.tracking.runs import Run, metric_key

_MOST_SITES = 10


def log_prefetch(run: Run, figures: Mapping[str, Any]) -> None:
    sites = figures["sites"]
    metrics = {f"{metric}/{name}": value for metric in METRICS for name, value in figures[metric].items()}
    run.log_metrics(
        metrics | {f"accuracy_by_site/{site}/elman": result["accuracy"]["elman"] for site, result in sites.items()}
    )
    predictors = [
        {"site": site, "predictor": name, **{metric: result[metric].get(name) for metric in METRICS}}
        for site, result in sites.items()
        for name in result["accuracy"]
    ]
    caches = [
        {"site": site, **row} for site, result in sites.items() for row in result.get("cache", {}).get("results", ())
    ]
    for name, rows in {"predictors": predictors, "caches": caches}.items():
        if rows:
            run.log_table(name, rows)
    run.log_figure("accuracy", plots.bars(figures["accuracy"], "Predicting the next type", "Accuracy, mean of sites"))
    for site in sorted(sites, key=lambda site: -sites[site]["windows"])[:_MOST_SITES]:
        run.log_figure(f"types {metric_key(site)}", _types(site, np.array(sites[site]["transitions"])))
    run.describe(
        "The next type of robots' requests, on each site's latest windows. Tables and plots are under Artifacts."
    )


def _types(site: str, transitions: Any) -> Figure:
    figure = Figure((10, 5), layout="constrained")
    figure.suptitle(site, parse_math=False)
    shares, heat = figure.subplots(1, 2, sharey=True)
    shares.barh(TYPES, transitions.sum(axis=0) / transitions.sum())
    shares.set(title="Types that robots request", xlabel="Share")
    image = heat.imshow(
        transitions / transitions.sum(axis=1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1, aspect="auto"
    )
    heat.set_xticks(range(len(TYPES)), TYPES, rotation=90)
    heat.set_title("From each type to the next")
    figure.colorbar(image)
    return figure
