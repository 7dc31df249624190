"""What an evaluation shows in MLflow."""

from collections.abc import Mapping
from typing import Any

from tsfinder.model.metrics import ScoreCounts, mean_metrics
from tsfinder.tracking import plots
from tsfinder.tracking.runs import Run


def log_evaluation(run: Run, figures: Mapping[str, Any], headline: Mapping[str, ScoreCounts]) -> None:
    metrics = {name: value for name, value in figures.items() if isinstance(value, float | int)}
    for table in ("sites", "experiments"):
        rows = [{"name": name, **row} for name, row in figures[table].items()]
        metrics |= {f"{table}/{row['name']}/f1": row["f1"] for row in rows if "f1" in row}
        run.log_table(table, rows)
    run.log_metrics(metrics)
    plots.log_curves(run, headline)
    f1 = {name: result.get("f1", 0) for name, result in figures["experiments"].items()}
    run.log_figure("experiments", plots.bars(f1, "Agreement with list labels", "F1, mean of sites"))
    run.describe("Agreement with list labels on each site's latest sessions. The tables and plots are under Artifacts.")


def log_own_labels(run: Run, tests: Mapping[str, Mapping[str, ScoreCounts]]) -> None:
    """`tests` are by name, and then by site. The plots are of the last."""
    run.log_metrics(
        {
            f"{test}/{name}": value
            for test, sites in tests.items()
            for name, value in mean_metrics(sites.values()).items()
        }
    )
    plots.log_curves(run, [*tests.values()][-1])
    run.describe("Agreement with a file of the user's own labels. The plots show the cross-validation.")
