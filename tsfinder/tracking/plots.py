"""Plots of a model's test results, by site."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tsfinder.model.metrics import CUTS, ScoreCounts
from tsfinder.tracking.runs import Run

_MOST_SITES = 10
"""Matplotlib's default cycle has ten colours."""


def log_curves(run: Run, tested: Mapping[str, ScoreCounts]) -> None:
    for plot in (roc, precision_recall, confusion):
        run.log_figure(plot.__name__, plot(tested))


def reliability(tested: Mapping[str, ScoreCounts]) -> Figure:
    """The share of crawlers in each tenth of the scores. A site's crawlers and people weigh equally, as in training."""
    figure, axes = _square("What a score means, on held-out visitors", "Score", "Share that are crawlers")
    axes.plot([0, 1], [0, 1], color="0.8", linestyle=":")
    tenth, totals = (CUTS[:-1] * 10).astype(int), np.zeros((3, 10))
    for counts in filter(lambda counts: counts.has_both_classes, tested.values()):
        crawlers, humans = (bins / bins.sum() for bins in (counts.crawlers, counts.humans))
        sums = np.array(
            [np.bincount(tenth, each) for each in (crawlers, crawlers + humans, (crawlers + humans) * CUTS[:-1])]
        )
        axes.plot(*(sums[[2, 0]] / sums[1].clip(1e-12))[:, sums[1] > 0.01], color="0.75", linewidth=0.8)
        totals += sums
    axes.plot(
        *(totals[[2, 0]] / totals[1].clip(1e-12))[:, totals[1] > 0], marker="o", label="All sites\n(grey: each site)"
    )
    return _with_legend(figure, axes)


def bars(values: Mapping[str, float], title: str, measure: str) -> Figure:
    figure = Figure((8, 1.2 + 0.3 * len(values)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(values), list(values.values())), fmt="%.3f", padding=3)
    axes.set(title=title, xlabel=measure, xlim=(0, 1.08))
    axes.invert_yaxis()
    return figure


def roc(tested: Mapping[str, ScoreCounts]) -> Figure:
    figure, axes = _square("ROC on each site's latest sessions", "False-positive rate", "Recall")
    axes.plot([0, 1], [0, 1], color="0.8", linestyle=":")
    for site, counts in _largest(tested):
        axes.plot(*counts.roc(), label=f"{site} (AUC {counts.summary()['auc']:.3f})")
    return _with_legend(figure, axes)


def precision_recall(tested: Mapping[str, ScoreCounts]) -> Figure:
    figure, axes = _square("Precision and recall on each site's latest sessions", "Recall", "Precision")
    for site, counts in _largest(tested):
        crawlers, humans = counts.flagged()
        any_flagged = crawlers + humans > 0
        crawlers, humans = crawlers[any_flagged], humans[any_flagged]
        axes.plot(
            crawlers / crawlers[-1], crawlers / (crawlers + humans), label=f"{site} (F1 {counts.summary()['f1']:.3f})"
        )
    return _with_legend(figure, axes)


def confusion(tested: Mapping[str, ScoreCounts]) -> Figure:
    counts = sum(tested.values(), ScoreCounts()).confusion()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    figure = Figure((5.5, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(title="All sites' latest sessions, cut at 0.5", xlabel="Predicted", ylabel="Label")
    axes.set_xticks([0, 1], ["human", "crawler"])
    axes.set_yticks([0, 1], ["human", "crawler"])
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else "black"
        axes.text(
            column, row, f"{counts[row, column]:,.0f}\n{share:.1%}", ha="center", va="center", color=colour, size=13
        )
    return figure


def _largest(tested: Mapping[str, ScoreCounts]) -> Iterator[tuple[str, ScoreCounts]]:
    usable = [site for site, counts in tested.items() if counts.has_both_classes]
    for site in sorted(sorted(usable, key=lambda site: -tested[site].sessions)[:_MOST_SITES]):
        yield site.replace("$", r"\$"), tested[site]


def _square(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.grid(color="0.92")
    return figure, axes


def _with_legend(figure: Figure, axes: Axes) -> Figure:
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside right center", frameon=False)
    return figure
