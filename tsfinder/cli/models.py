"""The commands about models and their runs."""

import json
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from tsfinder.cli.common import Options, with_options
from tsfinder.cli.printing import say, table
from tsfinder.errors import UserError

_COMPARED = {"recall_at_budget": "Recall", "f1": "F1", "auc": "AUC"}


@click.group()
def model() -> None:
    """List and compare model versions, and choose the one that scores."""


@model.command("list")
@with_options
def list_versions(options: Options) -> None:
    """Show every version, its figures, and the settings in which it differs."""
    workspace = options.open()
    from tsfinder.tracking.history import Recorded
    from tsfinder.tracking.registry import Registry

    registry = Registry(workspace.store)
    if not (versions := registry.versions()):
        say("There is no model yet.")
        return
    champion = registry.champion()
    recorded = {version.number: Recorded.of(workspace.store, version.run_id) for version in versions}
    trained = [number for number, record in recorded.items() if record.settings] or [versions[-1].number]
    base = champion if champion in trained else trained[-1]
    rows = (
        (
            str(version.number),
            "champion" * (version.number == champion),
            f"{version.created:%Y-%m-%d %H:%M}",
            *(f"{record.figures[name]:.3f}" if name in record.figures else "" for name in ("f1", "auc")),
            " ".join(f"{key}={value}" for key, (value, _) in record.differences(recorded[base]).items()),
            version.outcome,
        )
        for version, record in zip(versions, recorded.values(), strict=True)
    )
    header = ("Version", "Alias", "Trained (UTC)", "F1", "AUC", f"Settings unlike {base}'s", "When it was compared")
    table(header, rows, left=len(header))
    say(
        "Each F1 and AUC is from that training's own test. `tsfinder model compare A B` tests two on the same sessions."
    )


@model.command()
@click.argument("first", type=click.IntRange(1))
@click.argument("second", type=click.IntRange(1))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_options
def compare(options: Options, first: int, second: int, as_json: bool) -> None:
    """Test two versions on the labelled sessions that neither has seen."""
    with options.writing(trial=True) as workspace:
        from tsfinder.stages.versions import compare

        found = compare(workspace, first, second)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        _print_comparison(found)


def _print_comparison(found: Mapping[str, Any]) -> None:
    versions = found["versions"]

    def cells(*sides: Mapping[str, float]) -> list[str]:
        return [f"{side[name]:.3f}" for name in _COMPARED for side in sides]

    say(f"On the sessions that neither version has seen. Recall is at {found['budget'] * 100:g}% false positives.")
    rows = [
        (site, figures["sessions"], *cells(*(version["sites"][site] for version in versions)))
        for site, figures in versions[0]["sites"].items()
    ]
    header = (f"{title} v{version['version']}" for title in _COMPARED.values() for version in versions)
    table(("Site", "Sessions", *header), [*rows, ("Mean of sites", "", *cells(*versions))])
    if found["settings"]:
        say()
        differing = ((key, *values) for key, values in found["settings"].items())
        table(("Setting", *(f"v{version['version']}" for version in versions)), differing, left=3)


@model.command()
@click.argument("version", type=click.IntRange(1), required=False)
@with_options
def promote(options: Options, version: int | None) -> None:
    """Make VERSION the champion, by default the newest."""
    with options.writing(spark=False) as workspace:
        from tsfinder.stages.versions import promote

        old, new = promote(workspace, version)
    _announce(old, new)


@model.command()
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), required=True, metavar="FILE")
@click.option("--without", multiple=True, metavar="SITE", help="Leave this site out; repeatable.")
@with_options
def starter(options: Options, output: Path, without: tuple[str, ...]) -> None:
    """Train starter weights on this workspace's sites, for sites that have no model yet."""
    with options.writing(trial=True) as workspace:
        from tsfinder.stages.starter import build_starter

        sites = build_starter(workspace, without, output)
    say(f"Wrote {output}, trained on {', '.join(sites)}. To use it, set training.starter to that file.")


@model.command()
@click.option("--to", type=click.IntRange(1), metavar="VERSION", help="By default, the champion before this one.")
@with_options
def rollback(options: Options, to: int | None) -> None:
    """Make an earlier version the champion."""
    with options.writing(spark=False) as workspace:
        from tsfinder.tracking.registry import Registry

        old, new = Registry(workspace.store).roll_back(to)
    _announce(old, new)


def _announce(old: int | None, new: int) -> None:
    replaced = f", in place of version {old}" if old and old != new else ""
    say(f"Version {new} is the champion{replaced}. The next `tsfinder score` uses it.")


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
@with_options
def ui(options: Options, port: int) -> None:
    """Serve the MLflow UI for this workspace, on loopback."""
    workspace = options.open()
    if (options.settings.storage.tracking_uri or "").startswith(("http", "databricks")):
        raise UserError("storage.tracking_uri is an MLflow server, which has its own UI. Open that address.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise UserError(f"Cannot listen on port {port} ({error.strerror}). Choose another with --port.") from None
    from tsfinder.tracking.store import serve_ui

    store = workspace.store
    click.echo(
        f"In a few seconds, open http://127.0.0.1:{port}/#/experiments/{store.experiment_id}/runs?workflowType=machine_learning"
        "  (Ctrl-C stops it)"
    )
    serve_ui(store, port)


COMMANDS = (model, ui)
