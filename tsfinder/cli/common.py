"""What the commands share: their options, and how messages and mistakes reach the terminal."""

import functools
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tsfinder.cli.ticker import ticking
from tsfinder.stages.failures import one_line
from tsfinder.stages.remembered import remember, settings_file
from tsfinder.text import printable

if TYPE_CHECKING:
    from tsfinder.config import Settings
    from tsfinder.stages.workspace import Workspace

DEFAULT_WORKSPACE = Path("tsfinder-workspace")

Command = Callable[..., None]


@dataclass(frozen=True)
class Options:
    path: Path
    settings: "Settings"
    settings_file: Path | None

    def open(self, create: bool = False) -> "Workspace":
        from tsfinder.stages.workspace import Workspace

        return Workspace(self.path, self.settings, create)

    @contextmanager
    def writing(self, create: bool = False, spark: bool = True, trial: bool = False) -> Iterator["Workspace"]:
        """The settings file of a `trial` is not remembered."""
        workspace = self.open(create)
        with workspace.writing():
            remember(workspace.path, None if trial else self.settings_file)
            if spark:
                workspace.start_spark()
            yield workspace


def with_options(command: Command, default_workspace: Path = DEFAULT_WORKSPACE) -> Command:
    """Adds --workspace, --config and --set, and passes them on as one Options."""

    @click.option(
        "--workspace",
        type=click.Path(file_okay=False, path_type=Path),
        default=default_workspace,
        show_default=True,
        help="Folder of the tables, the MLflow store and the report.",
    )
    @click.option(
        "--config",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Settings, in TOML. The workspace remembers it.",
    )
    @click.option("--set", "assignments", multiple=True, metavar="SECTION.KEY=VALUE", help="One setting; repeatable.")
    @functools.wraps(command)
    def wrapped(workspace: Path, config: Path | None, assignments: tuple[str, ...], **arguments: Any) -> None:
        from tsfinder.config_loading import load_settings

        with _speaking_plainly(), ticking():
            file = settings_file(workspace, config)
            command(Options(workspace, load_settings(file, assignments), file), **arguments)

    return wrapped


def _as_date(_context: click.Context, _option: click.Parameter, value: datetime | None) -> date | None:
    return value.date() if value else None


def date_option(name: str, meaning: str) -> Callable[[Command], Command]:
    return click.option(name, type=click.DateTime(["%Y-%m-%d"]), callback=_as_date, metavar="DATE", help=meaning)


as_of_option = date_option("--as-of", "The last day that counts as recent. By default, each site's newest.")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = click.style("Warning: ", fg="yellow") if record.levelno >= logging.WARNING else ""
        click.echo(prefix + printable(record.getMessage()), err=True)


@contextmanager
def _speaking_plainly() -> Iterator[None]:
    logger, handler = logging.getLogger("tsfinder"), _Handler()
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    # These print a Java stack before raising.
    for name in ("py4j", "DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    try:
        yield
    except Exception as error:
        message = None if os.environ.get("TSFINDER_DEBUG") else one_line(error)
        if message is None:
            raise
        raise click.ClickException(printable(message)) from None
    finally:
        logger.removeHandler(handler)
