"""The commands that write tables: the whole job, and each stage of it."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tsfinder.cli import printing
from tsfinder.cli.common import Command, Options, as_of_option, with_options
from tsfinder.errors import UserError
from tsfinder.text import counted

if TYPE_CHECKING:
    from tsfinder.logs.locations import LogFile


def _with_input(command: Command) -> Command:
    command = click.option("--sites", metavar="DIR", help="A folder in which each folder is a site.")(command)
    command = click.option("--site", metavar="NAME", help="The site that LOGS belong to.  [default: default]")(command)
    return click.argument("logs", nargs=-1)(command)


def _find_input(
    options: Options, logs: tuple[str, ...], site: str | None, sites: str | None
) -> dict[str, list["LogFile"]]:
    from tsfinder.logs.formats.custom import custom_formats
    from tsfinder.logs.locations import find_files, find_sites

    if bool(logs) == bool(sites) or (sites and site):
        raise UserError("Give either log files, folders or globs, with an optional --site; or --sites DIR.")
    places = (
        {name: (folder,) for name, folder in find_sites(sites).items()}
        if sites
        else {"default" if site is None else site: logs}
    )
    for name in places:
        if not name.strip() or not name.isprintable() or "/" in name or len(name) > 100:
            raise UserError(f"{name!r} cannot name a site. Use up to 100 printable characters, without a slash.")
        custom_formats(options.settings.of_site(name).ingest.log_format)  # a mistake in it shows before Spark starts
    own = f"{options.path.expanduser().resolve()}/"  # a workspace inside the log folder is not a log
    return {
        name: sorted({file for place in where for file in find_files(place) if not file.uri.startswith(own)})
        for name, where in places.items()
    }


@click.command()
@_with_input
@as_of_option
@with_options
def run(options: Options, logs: tuple[str, ...], site: str | None, sites: str | None, as_of: date | None) -> None:
    """Read logs, train, and give every session a verdict.

    LOGS are files, folders or globs of one site, local or as s3, gs or hdfs URIs.
    """
    _run(options, _find_input(options, logs, site, sites), as_of)


def _run(options: Options, files: dict[str, list["LogFile"]], as_of: date | None) -> None:
    from tsfinder.labels.labeller import Labeller

    labeller = Labeller(options.settings.labels)
    with options.writing(create=True) as workspace:
        from tsfinder.stages import features, ingest

        printing.ingested(ingest.ingest(workspace, files))
        features.build_features(workspace, labeller)
        from tsfinder.stages import outputs, score, train

        printing.trained(train.train(workspace, as_of))
        scored = score.score(workspace, as_of)
        printing.scored(scored)
        outputs.report(workspace, scored.traffic)
    printing.next_steps(options.path)


@click.command()
@partial(with_options, default_workspace=Path("tsfinder-demo"))
def demo(options: Options) -> None:
    """Run the whole job on generated logs."""
    from tsfinder.demo import write_sites

    folder = options.open(create=True).path / "generated-logs"
    write_sites(folder)
    click.echo("These logs are generated. They show how TS-Finder runs, not how accurate it is.\n")
    from tsfinder.logs.locations import find_files, find_sites

    _run(options, {site: find_files(place) for site, place in find_sites(str(folder)).items()}, None)


@click.command()
@_with_input
@with_options
def ingest(options: Options, logs: tuple[str, ...], site: str | None, sites: str | None) -> None:
    """Add the new lines of logs to the requests table."""
    files = _find_input(options, logs, site, sites)
    with options.writing(create=True) as workspace:
        from tsfinder.stages.ingest import ingest

        printing.ingested(ingest(workspace, files))


@click.command()
@with_options
def features(options: Options) -> None:
    """Build sessions, features and labels from new requests."""
    with options.writing() as workspace:
        from tsfinder.labels.labeller import Labeller
        from tsfinder.stages.features import build_features

        count = build_features(workspace, Labeller(options.settings.labels))
    click.echo("The sessions are up to date." if count is None else f"Built {counted(count, 'session')}.")


@click.command()
@as_of_option
@with_options
def train(options: Options, as_of: date | None) -> None:
    """Train a model by federated rounds, and register it."""
    with options.writing() as workspace:
        from tsfinder.stages.train import train

        printing.trained(train(workspace, as_of))


@click.command()
@click.option("--all", "everything", is_flag=True, help="Score every session again.")
@as_of_option
@with_options
def score(options: Options, as_of: date | None, everything: bool) -> None:
    """Give new sessions a verdict, with the champion model."""
    with options.writing() as workspace:
        from tsfinder.stages.score import score

        printing.scored(score(workspace, as_of, everything))


@click.command()
@as_of_option
@with_options
def expire(options: Options, as_of: date | None) -> None:
    """Erase data older than retention.days, and compact the tables."""
    with options.writing() as workspace:
        from tsfinder.stages.expire import expire

        limits = expire(workspace, as_of)
    for site, day in limits.items():
        printing.say(f"{site}: nothing from before {day} is left.")
    printing.say("The tables are compacted." + ("" if limits else " Nothing expires until retention.days is set."))


COMMANDS = (run, demo, ingest, features, train, score, expire)
