"""Opening the tracking store, and serving its UI."""

import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.db import utils as database

from tsfinder.config import Storage
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.text import shortened

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True)
class Store:
    client: MlflowClient
    uri: str
    name: str
    experiment_id: str


def open_store(workspace: Path, settings: Storage) -> Store:
    uri = settings.tracking_uri or _embedded(workspace / "mlflow.db")
    # A server keeps artifacts where it is told to. With a bare database they would land in the working directory.
    artifacts = None if uri.startswith(("http", "databricks")) else (workspace / "artifacts").as_uri()
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
    try:
        client = MlflowClient(uri, uri)
        experiment = client.get_experiment_by_name(settings.name)
        if experiment is None:
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return Store(client, uri, settings.name, client.create_experiment(settings.name, artifacts, kind))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
    except MlflowException as error:
        raise UserError(f"Cannot open the MLflow store; check storage.tracking_uri. {explain(error)}") from None
    if artifacts and not settings.tracking_uri and experiment.artifact_location != artifacts:
        _follow_move(workspace / "mlflow.db", experiment.artifact_location, artifacts)
    return Store(client, uri, settings.name, experiment.experiment_id)


def explain(error: Exception) -> str:
    return f"MLflow says: {shortened(' '.join(str(error).split()), 300)}"


def serve_ui(store: Store, port: int) -> NoReturn:
    """Becomes MLflow's server, on loopback."""
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    options = ["--backend-store-uri", store.uri, "--no-serve-artifacts", "--host", "127.0.0.1", "--port", str(port)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", *options, "--workers", "1"])


def _embedded(file: Path) -> str:
    """Creates the database, or migrates one that an older MLflow wrote. Either is done on a copy."""

    def uri(path: Path) -> str:
        return f"sqlite:///{quote(str(path))}"

    if not file.exists() or not _is_current(uri(file)):
        with replacing(file) as draft:
            draft.unlink(missing_ok=True)
            with closing(sqlite3.connect(draft)) as copy:
                if file.exists():
                    with closing(sqlite3.connect(file)) as original:
                        original.backup(copy)
            engine = database.create_sqlalchemy_engine(uri(draft))
            database._upgrade_db(engine) if file.exists() else database._initialize_tables(engine)
            engine.dispose()
    return uri(file)


def _is_current(uri: str) -> bool:
    engine = database.create_sqlalchemy_engine(uri)
    try:
        return bool(database._get_schema_version(engine) == database._get_latest_schema_revision())
    finally:
        engine.dispose()


def _follow_move(file: Path, old: str, new: str) -> None:
    """MLflow records absolute paths, and has no call to change them when a workspace is moved or copied."""
    with closing(sqlite3.connect(file)) as connection, connection:
        for table, column in _PATH_COLUMNS:
            statement = f"UPDATE {table} SET {column} = ? || substr({column}, ?) WHERE substr({column}, 1, ?) = ?"
            connection.execute(statement, (new, len(old) + 1, len(old), old))
