"""The commands that write tables: the whole job, and each stage of it."""

from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tsfinder.cli import printing
from tsfinder.cli.common import Command, Options, as_of_option, with_options
from tsfinder.cli.rule_printing import print_gist
from tsfinder.stages.failures import after_training
from tsfinder.text import counted

if TYPE_CHECKING:
    from tsfinder.stages.inputs import Inputs


def _with_input(command: Command) -> Command:
    command = click.option("--sites", metavar="DIR", help="A folder in which each folder is a site.")(command)
    command = click.option("--site", metavar="NAME", help="The site that LOGS belong to.  [default: default]")(command)
    command = click.option("--table", metavar="NAME", help="A table of Spark's catalogue, in place of LOGS.")(command)
    return click.argument("logs", nargs=-1)(command)


def _find_input(
    options: Options, logs: tuple[str, ...], table: str | None, site: str | None, sites: str | None
) -> "Inputs":
    from tsfinder.logs.tables import LogTable
    from tsfinder.stages.inputs import find_input

    return find_input([*logs, *([LogTable(table)] if table else [])], site, sites, options.settings, options.path)


@click.command()
@_with_input
@as_of_option
@with_options
def run(options: Options, as_of: date | None, **given: Any) -> None:
    """Read logs, train, give every session a verdict, and propose rules.

    LOGS are files, folders, globs or Delta tables of one site, local or as s3, gs or hdfs URIs.
    """
    _run(options, _find_input(options, **given), as_of)


def _run(options: Options, files: "Inputs", as_of: date | None) -> None:
    from tsfinder.labels.labeller import Labeller

    labeller = Labeller(options.settings.labels)
    with options.writing(create=True) as workspace:
        from tsfinder.stages import changes, features, ingest, report, rules, score, train

        workspace.store  # noqa: B018 - a new store takes as long to create as the JVM takes to start
        printing.ingested(ingest.ingest(workspace, files))
        features.build_features(workspace, labeller)
        with after_training(lambda: printing.trained(train.train(workspace, as_of))):
            printing.scored(score.score(workspace, as_of))
            proposals = rules.propose_rules(workspace, as_of)
            print_gist(changes.changes_by_site(workspace, proposals), proposals)
            report.report(workspace, until=as_of)
    printing.next_steps(options.path)


@click.command()
@partial(with_options, default_workspace=Path("tsfinder-demo"))
def demo(options: Options) -> None:
    """Run the whole job on generated logs."""
    from tsfinder.demo import write_sites

    folder = options.open(create=True).path / "generated-logs"
    write_sites(folder, botnet=True)
    click.echo("These logs are generated. They show how TS-Finder runs, not how accurate it is.\n")
    from tsfinder.stages.inputs import find_input

    _run(options, find_input([], None, str(folder), options.settings, None), None)


@click.command()
@_with_input
@with_options
def ingest(options: Options, **given: Any) -> None:
    """Add the new lines of logs to the requests table."""
    files = _find_input(options, **given)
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
@click.option("--no-promote", is_flag=True, help="An experiment: the champion stays, and --config is not remembered.")
@as_of_option
@with_options
def train(options: Options, as_of: date | None, no_promote: bool) -> None:
    """Train a model by federated rounds, and register it."""
    with options.writing(trial=no_promote) as workspace:
        from tsfinder.stages.train import train

        printing.trained(train(workspace, as_of, promote=not no_promote))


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
