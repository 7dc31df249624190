"""`tsfinder evaluate`."""

import json
from collections.abc import Mapping
from typing import Any

import click

from tsfinder.cli.common import Options, with_options
from tsfinder.cli.printing import METRICS, metric_cells, say, table
from tsfinder.text import size


@click.command()
@click.option("--baselines", is_flag=True, help="Add rate rules and boosted trees.")
@click.option("--federation", is_flag=True, help="Add training alone, pooled and unpersonalised, and small sites.")
@click.option("--ablations", is_flag=True, help="Add the paper's ablations and balancing ratios.")
@click.option("--seeds", type=click.IntRange(1), default=1, help="Repeat the main model, and training alone.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_options
def evaluate(options: Options, seeds: int, as_json: bool, **extras: bool) -> None:
    """Measure agreement with agent lists that the model cannot see."""
    with options.writing() as workspace:
        from tsfinder.stages.evaluate import evaluate

        figures = evaluate(workspace, [name for name, wanted in extras.items() if wanted], seeds)
    if as_json:
        click.echo(json.dumps(figures, indent=2))
    else:
        _print(figures)


def _print(figures: Mapping[str, Any]) -> None:
    say("Agreement with list labels on each site's latest sessions:")
    rows = ((site, metrics["sessions"], *metric_cells(metrics)) for site, metrics in figures["sites"].items())
    table(("Site", "Sessions", *METRICS.values()), rows)
    say()
    say("In the mean of sites:")
    means = (
        (name, *metric_cells(result), _spread(result["f1_by_seed"]), size(result["bytes_moved"]))
        for name, result in figures["experiments"].items()
    )
    table(("Model", *METRICS.values(), "F1 by seed", "Moved"), means)
    if figures["withheld_family_recall"] is not None:
        say()
        say(f"Recall on crawler families that were withheld from training: {figures['withheld_family_recall']:.3f}")


def _spread(values: list[float]) -> str:
    return f"{min(values):.3f} to {max(values):.3f}" if len(values) > 1 else ""
