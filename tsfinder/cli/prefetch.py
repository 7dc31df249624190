"""`tsfinder prefetch`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from typing import Any

import click

from tsfinder.cli.common import Options, as_of_option, with_options
from tsfinder.cli.printing import say, table
from tsfinder.text import counted, size

_json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


@click.group()
def prefetch() -> None:
    """Predict a robot's next request type, for caches."""


@prefetch.command()
@as_of_option
@with_options
def train(options: Options, as_of: date | None) -> None:
    """Train the Elman network by federated rounds, and register it."""
    with options.writing() as workspace:
        from tsfinder.stages.prefetch import train

        version, figures = train(workspace, as_of)
    say(f"Request-type model version {version} is now the champion. On each site's latest windows:")
    _print_metrics("Site", {site: (site_figures, "elman") for site, site_figures in figures["sites"].items()})


@prefetch.command()
@_json_option
@as_of_option
@with_options
def evaluate(options: Options, as_json: bool, as_of: date | None) -> None:
    """Compare the predictors, and replay later requests through caches."""
    with options.writing() as workspace:
        from tsfinder.stages.prefetch import evaluate

        figures = evaluate(workspace, as_of)
    if as_json:
        click.echo(json.dumps(figures))
        return
    say(f"On the latest windows, in the mean of {counted(len(figures['sites']), 'site')}:")
    _print_metrics("Predictor", {name: (figures, name) for name in figures["accuracy"]})
    for site, site_figures in figures["sites"].items():
        if (cache := site_figures["cache"])["results"]:
            say()
            say(f"{site}: over {counted(cache['requests'], 'request')}, {cache['recommended']} is recommended.")
            table(
                ("Cache", "Policy", "Hits", "Byte hits", "People's hits", "From the origin"),
                map(_cache_row, cache["results"]),
                left=2,
            )
    say()
    say("`tsfinder report` adds these to the report.")


@prefetch.command()
@click.argument("urls", nargs=-1, required=True)
@click.option("--site", metavar="NAME", help="Needed if the workspace has several.")
@click.option("--top", type=click.IntRange(1), default=5, show_default=True, help="How many resources to name.")
@_json_option
@with_options
def predict(options: Options, urls: tuple[str, ...], site: str | None, top: int, as_json: bool) -> None:
    """From a robot's recent URLS, the oldest first, say what it will ask for next."""
    workspace = options.open()
    from tsfinder.stages.predict import predictor

    prediction = predictor(workspace, site).predict(urls, top)
    if as_json:
        click.echo(json.dumps(asdict(prediction)))
        return
    likely_types = ((name, f"{chance:.1%}") for name, chance in prediction.types.items() if chance >= 0.005)
    table(("Next type", "Chance"), likely_types)
    say()
    table(("Resource", "Chance"), ((url, f"{chance:.1%}") for url, chance in prediction.resources.items()))


def _print_metrics(title: str, rows: Mapping[str, tuple[Mapping[str, Any], str]]) -> None:
    """`rows` maps each row's label to its figures and the name of the predictor whose metrics it shows."""
    from tsfinder.prefetch.figures import METRICS

    cells = (
        (row, *(f"{figures[m][name]:.3f}" if name in figures[m] else "" for m in METRICS))
        for row, (figures, name) in rows.items()
    )
    table((title, *METRICS.values()), cells)


def _cache_row(row: Mapping[str, Any]) -> list[str]:
    ratios = (
        "" if row[name] is None else f"{row[name]:.1%}" for name in ("hit_ratio", "byte_hit_ratio", "people_hit_ratio")
    )
    return [size(row["size_bytes"]), row["policy"], *ratios, size(row["origin_bytes"])]
