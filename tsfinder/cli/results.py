"""The commands that show or export what was found."""

from pathlib import Path

import click

from tsfinder.cli.common import Options, with_options
from tsfinder.errors import UserError
from tsfinder.text import counted


@click.command()
@with_options
def report(options: Options) -> None:
    """Write the report, as one HTML file in the workspace."""
    with options.writing() as workspace:
        from tsfinder.stages.outputs import report

        click.echo(f"Wrote {report(workspace)}")


@click.command()
@click.argument("kind", type=click.Choice(["sessions"]))
@click.option(
    "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help=".csv, .parquet or .jsonl"
)
@with_options
def export(options: Options, kind: str, output: Path) -> None:
    """Write every session with its score and verdict."""
    from tsfinder.report.exports import check_target

    check_target(output)
    workspace = options.open()
    from tsfinder.stages.outputs import export_sessions

    click.echo(f"Wrote {counted(export_sessions(workspace, output), 'session')} to {output}")


@click.command()
@with_options
def jars(options: Options) -> None:
    """Print Delta's jars, as spark-submit's --jars takes them."""
    from tsfinder.spark.jars import delta_jars

    click.echo(",".join(map(str, delta_jars(options.settings.spark.jars))))


@click.group()
def ranges() -> None:
    """The address ranges that crawler operators publish."""


@ranges.command()
@click.argument("urls", nargs=-1)
@with_options
def refresh(options: Options, urls: tuple[str, ...]) -> None:
    """Download them: from URLS, else Google's, Bing's, OpenAI's and Perplexity's."""
    from tsfinder.labels import identity

    folder, failures = options.open(create=True).ranges_folder, []
    for url in urls or identity.PUBLISHED:
        try:
            file = identity.refresh(folder, url)
            click.echo(f"Wrote {file}" if file else f"{url} has not changed.")
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError(f"{counted(len(failures), 'list')} could not be refreshed. {failures[0]}")


COMMANDS = (report, export, ranges, jars)
