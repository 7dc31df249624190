"""TS-Finder from Python. docs/python.md has examples."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tsfinder.errors import UserError
from tsfinder.stages.failures import after_training

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from tsfinder.logs.tables import LogTable
    from tsfinder.prefetch.predictor import Predictor

Location = str | os.PathLike[str]


class Finder:
    """A workspace and its stages. Mistakes raise UserError, and progress goes to the logger `tsfinder`."""

    def __init__(
        self,
        workspace: Location = "tsfinder-workspace",
        *,
        spark: "SparkSession | None" = None,
        config: Location | None = None,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """Opens the workspace, or creates it.

        `spark` is a classic or a Connect session with Delta, and is not stopped. Without it, the
        running Spark is used, or a local one is started. `settings` go by section, and win over the TOML file
        `config`, which the workspace remembers.
        """
        from tsfinder.config_loading import load_settings
        from tsfinder.stages.remembered import remember, settings_file
        from tsfinder.stages.workspace import Workspace

        sections = {name: dict(values) for name, values in (settings or {}).items()}
        file = settings_file(Path(workspace), Path(config) if config else None)
        self._workspace = Workspace(Path(workspace), load_settings(file, sections=sections), create=True, spark=spark)
        remember(self._workspace.path, file)

    def run(
        self,
        *logs: "Location | DataFrame",
        site: str | None = None,
        sites: Location | None = None,
        as_of: date | None = None,
    ) -> Path:
        """Every stage, from `ingest` to `report`. Returns the report's file.

        If the training fails, the sessions are still scored and the report is written before its error is raised.
        """
        self.ingest(*logs, site=site, sites=sites)
        self.features()
        with after_training(lambda: self.train(as_of=as_of)):
            self.score(as_of=as_of)
            return self.report(until=as_of)

    def ingest(self, *logs: "Location | DataFrame", site: str | None = None, sites: Location | None = None) -> int:
        """Reads files, folders, globs, Delta folders or DataFrames of one `site`, or each folder in `sites`.

        Returns the number of new lines.
        """
        from tsfinder.stages.ingest import ingest
        from tsfinder.stages.inputs import find_input

        workspace = self._workspace
        folder = None if sites is None else os.fspath(sites)
        given = [os.fspath(log) if isinstance(log, str | os.PathLike) else _as_table(log) for log in logs]
        files = find_input(given, site, folder, workspace.settings, workspace.path)
        with self._writing():
            return sum(result.total.lines for result in ingest(workspace, files).values())

    def features(self) -> None:
        """Builds the sessions, features and labels that new lines affect."""
        from tsfinder.labels.labeller import Labeller
        from tsfinder.stages.features import build_features

        with self._writing():
            build_features(self._workspace, Labeller(self._workspace.settings.labels))

    def train(self, *, as_of: date | None = None, promote: bool = True) -> int | None:
        """Runs federated rounds. Returns the champion's version afterwards, or None if there is no model.

        Without `promote` the new version is an experiment, and the champion stays.
        """
        from tsfinder.stages.train import train
        from tsfinder.tracking.registry import Registry

        with self._writing():
            train(self._workspace, as_of, promote)
            return Registry(self._workspace.store).champion()

    def score(self, *, as_of: date | None = None) -> None:
        """Gives new sessions their verdicts."""
        from tsfinder.stages.score import score

        with self._writing():
            score(self._workspace, as_of)

    def report(self, *, since: date | None = None, until: date | None = None) -> Path:
        """Writes the report of all days, or of the UTC days from `since` to `until`. Returns its file."""
        from tsfinder.stages.report import report

        with self._writing():
            return report(self._workspace, since, until)

    def prefetch_train(self, *, as_of: date | None = None) -> int:
        """Trains and registers the request-type predictor. Returns its version."""
        from tsfinder.stages.prefetch import train

        with self._writing():
            return train(self._workspace, as_of)[0]

    def predictor(self, site: str | None = None) -> "Predictor":
        """The request-type predictor, loaded once for many predictions. It starts no Spark."""
        from tsfinder.stages.predict import predictor

        return predictor(self._workspace, site)

    def table(self, name: str) -> "DataFrame":
        """One of the tables in docs/tables.md. It is empty until its stage has run."""
        from tsfinder.schemas import TABLES

        tables = {table.name: table for table in TABLES}
        if name not in tables:
            raise UserError(f"There is no table {name!r}. Choose among {', '.join(tables)}.")
        return self._workspace.tables.read(tables[name])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A mistake that a task finds is a UserError too, and not the exception that Spark wraps it in."""
        from tsfinder.spark import failures

        try:
            with self._workspace.writing():
                yield
        except failures.SPARK_ERRORS as error:
            if mistake := failures.mistake_in_task(error):
                raise UserError(mistake) from error
            raise


def _as_table(rows: object) -> "LogTable":
    from pyspark.sql import DataFrame

    from tsfinder.logs.tables import LogTable

    if not isinstance(rows, DataFrame):
        raise UserError(f"A log is a path or a Spark DataFrame, not a {type(rows).__module__}.{type(rows).__name__}.")
    return LogTable("DataFrame", rows=rows)
