"""The commands about models and their runs."""

import socket

import click

from tsfinder.cli import printing
from tsfinder.cli.common import Options, with_options
from tsfinder.errors import UserError


@click.group()
def model() -> None:
    """List model versions, or go back to an earlier one."""


@model.command("list")
@with_options
def list_versions(options: Options) -> None:
    """Show every version, and which is the champion."""
    workspace = options.open()
    from tsfinder.tracking.registry import Registry

    registry = Registry(workspace.store)
    printing.versions(registry.versions(), registry.champion())


@model.command()
@click.option("--to", type=click.IntRange(1), metavar="VERSION", help="By default, the champion before this one.")
@with_options
def rollback(options: Options, to: int | None) -> None:
    """Make an earlier version the champion."""
    with options.writing(spark=False) as workspace:
        from tsfinder.tracking.registry import Registry

        old, new = Registry(workspace.store).roll_back(to)
    click.echo(f"Version {new} is the champion, in place of version {old}. The next `tsfinder score` uses it.")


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
