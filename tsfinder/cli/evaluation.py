"""`tsfinder evaluate`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tsfinder.cli.common import Options, with_options
from tsfinder.cli.printing import METRICS, metric_cells, say, table
from tsfinder.text import counted, size


@click.command()
@click.option("--baselines", is_flag=True, help="Add two simple rules and boosted trees.")
@click.option("--federation", is_flag=True, help="Add training alone, pooled and unpersonalised, and small sites.")
@click.option("--ablations", is_flag=True, help="Add the network without its sequence half, and the paper's ablations.")
@click.option("--seeds", type=click.IntRange(1), default=1, help="Repeat the main model and its nearest rivals.")
@click.option(
    "--labels",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Measure against your own labels instead, and cross-validate training on them.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_options
def evaluate(options: Options, seeds: int, labels: Path | None, as_json: bool, **extras: bool) -> None:
    """Measure agreement with agent lists that the model cannot see, or with your own labels."""
    wanted = [name for name, given in extras.items() if given]
    if labels and (wanted or seeds > 1):
        raise click.UsageError(f"--labels does not go with --{wanted[0] if wanted else 'seeds'}.")
    figures = _on_own_labels(options, labels) if labels else _on_lists(options, wanted, seeds)
    if as_json:
        click.echo(json.dumps(figures, indent=2))
    else:
        (_print_own_labels if labels else _print)(figures)


def _on_lists(options: Options, extras: list[str], seeds: int) -> dict[str, Any]:
    with options.writing() as workspace:
        from tsfinder.stages.evaluate import evaluate

        return evaluate(workspace, extras, seeds)


def _on_own_labels(options: Options, file: Path) -> dict[str, Any]:
    from tsfinder.labels.labeller import read_text
    from tsfinder.labels.overrides import Overrides

    labels = Overrides(read_text(file, "--labels") or "", str(file))
    with options.writing(trial=True) as workspace:
        from tsfinder.stages.own_labels import evaluate_labels

        return evaluate_labels(workspace, labels)


def _print_own_labels(figures: Mapping[str, Any]) -> None:
    say(f"Your labels match {counted(figures['sessions'], 'session')}. The present verdicts on them:")
    verdicts = ((label, *counts.values()) for label, counts in figures["verdicts"].items())
    table(("Your label", "Called crawler", "Uncertain", "Called human"), verdicts)
    titles = {
        "champion": ("The champion's scores, cut at 0.5:", "There is no champion for these sessions to test."),
        "cross_validated": (
            "If it were trained on your labels, on visitors that were left out of that training:",
            "There are too few labels to cross-validate.",
        ),
    }
    for name, (title, absent) in titles.items():
        say()
        say(title if figures[name] else absent)
        if figures[name]:
            _print_sites(figures[name]["sites"])
    if figures["cross_validated"]:
        say()
        say("To train on them, set labels.file to the file and run `tsfinder features` and `tsfinder train`.")


def _print_sites(sites: Mapping[str, Any]) -> None:
    rows = ((site, metrics["sessions"], *metric_cells(metrics)) for site, metrics in sites.items())
    table(("Site", "Sessions", *METRICS.values()), rows)


def _print(figures: Mapping[str, Any]) -> None:
    say("Agreement with list labels on each site's latest sessions:")
    _print_sites(figures["sites"])
    say()
    say("In the mean of sites:")
    means = (
        (name, *metric_cells(result), _unseen(result), _spread(result["f1_by_seed"]), size(result["bytes_moved"]))
        for name, result in figures["experiments"].items()
    )
    table(("Model", *METRICS.values(), "F1, new visitors", "F1 by seed", "Moved"), means)
    if "champion" in figures["experiments"]:
        say("The champion also finds crawlers that no list names, and here each of those counts as an error.")
    if figures.get("small_site_lead") is not None:
        say()
        say(f"What federation adds to a small site's F1: {figures['small_site_lead']:+.3f}")
    if figures["withheld_family_recall"] is not None:
        say()
        say(f"Recall on crawler families that were withheld from training: {figures['withheld_family_recall']:.3f}")


def _unseen(result: Mapping[str, Any]) -> str:
    return f"{result['unseen_visitor_f1']:.3f}" if "unseen_visitor_f1" in result else ""


def _spread(values: list[float]) -> str:
    return f"{min(values):.3f} to {max(values):.3f}" if len(values) > 1 else ""
