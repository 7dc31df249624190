"""The names of the experiment and the models, and where the registry is."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersionSearch
from mlflow.store.entities import PagedList

from tsfinder.config import Storage
from tsfinder.errors import UserError
from tsfinder.tracking.registry import Registry, TypeRegistry
from tsfinder.tracking.runs import recording
from tsfinder.tracking.store import open_store, serve_ui

DATABRICKS_NAMES = {"experiment": "/Users/ada@example.com/tsfinder", "model": "main.web.crawlers"}


def promote(store, model, job="job"):
    registry = Registry(store)
    with recording(store, "train", "train") as run:
        number = registry.register(model, run.id, job)
    registry.decide(number, True, "it is better")
    return number


def model_names(client):
    return sorted(model.name for model in client.search_registered_models())


@pytest.mark.parametrize(
    ("settings", "experiment", "model"),
    [
        ({}, "tsfinder", "tsfinder"),
        ({"name": "shop"}, "shop", "shop"),
        ({"name": "shop", "experiment": "/Shared/shop"}, "/Shared/shop", "shop"),
        ({"name": "shop", "model": "main.web.shop"}, "shop", "main.web.shop"),
        (DATABRICKS_NAMES, "/Users/ada@example.com/tsfinder", "main.web.crawlers"),
    ],
)
def test_the_settings_name_the_experiment_and_both_models(workspace, detector, type_model, settings, experiment, model):
    store = open_store(workspace, Storage(**settings))
    promote(store, detector)
    with recording(store, "prefetch train", "train") as run:
        TypeRegistry(store).promote(type_model, run.id)

    reopened = open_store(workspace, Storage(**settings))

    assert reopened.experiment_id == store.experiment_id
    assert reopened.client.get_experiment(reopened.experiment_id).name == experiment
    assert model_names(reopened.client) == [model, f"{model}-prefetch"]
    assert (Registry(reopened).champion(), TypeRegistry(reopened).champion()) == (1, 1)
    assert Registry(reopened).load(1).card == detector.card
    assert TypeRegistry(reopened).load(1).extensions == type_model.extensions


def test_the_registry_can_be_in_another_store(workspace, detector, tmp_path):
    registry_uri = f"sqlite:///{shutil.copy(workspace / 'mlflow.db', tmp_path / 'registry.db')}"
    store = open_store(workspace, Storage(registry_uri=registry_uri))

    promote(store, detector)

    assert model_names(MlflowClient(registry_uri, registry_uri)) == ["tsfinder"]
    assert model_names(MlflowClient(store.uri, store.uri)) == []
    assert Registry(store).load(1).card == detector.card


def test_the_ui_is_told_of_a_separate_registry(workspace, monkeypatch):
    commands = []
    monkeypatch.setattr(os, "execv", lambda _, command: commands.append(" ".join(command)))
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    store = open_store(workspace, Storage())

    serve_ui(store, 5000)
    serve_ui(replace(store, registry_uri="sqlite:///registry.db"), 5000)

    assert "--registry-store-uri" not in commands[0]
    assert "--registry-store-uri sqlite:///registry.db" in commands[1]


@pytest.mark.parametrize(
    ("settings", "cure"),
    [
        ({"tracking_uri": "databricks"}, "Set storage.experiment"),
        ({"tracking_uri": "databricks://profile", "experiment": "tsfinder"}, "Set storage.experiment"),
        ({"registry_uri": "databricks-uc"}, "Set storage.model"),
        ({"registry_uri": "databricks-uc://profile", "model": "crawlers"}, "Set storage.model"),
    ],
)
def test_names_that_databricks_would_refuse_are_caught_before_connecting(tmp_path, monkeypatch, settings, cure):
    monkeypatch.setattr("tsfinder.tracking.store.MlflowClient", lambda *_: pytest.fail("It tried to connect"))

    with pytest.raises(UserError, match=cure):
        open_store(tmp_path, Storage(**settings))


@pytest.mark.parametrize("settings", [{}, {"experiment": "/Shared/tsfinder"}])
def test_a_moved_workspace_keeps_its_models_and_leaves_other_experiments_alone(workspace, detector, tmp_path, settings):
    store = open_store(workspace, Storage())
    promote(store, detector)
    elsewhere = (tmp_path / "elsewhere").as_uri()
    store.client.create_run(store.client.create_experiment("someone else's", elsewhere))

    moved = open_store(workspace.rename(tmp_path / "moved"), Storage(**settings))

    assert Registry(moved).load(1).card == detector.card
    assert moved.client.get_experiment_by_name("someone else's").artifact_location == elsewhere


class UnityCatalogClient(MlflowClient):
    """A SQLite store that searches as Unity Catalog does: by name alone, in short pages, and without tags."""

    pending = ()

    def search_model_versions(self, filter_string=None, max_results=None, order_by=None, page_token=None):
        assert order_by is None
        field, name, rest = filter_string.split("'")
        assert (field, rest) == ("name=", "")
        self.get_registered_model(name)  # raises if there is none
        page = super().search_model_versions(filter_string, 2, ["version_number DESC"], page_token)
        entries = [
            ModelVersionSearch(
                name,
                str(entry.version),
                entry.creation_timestamp,
                run_id=entry.run_id,
                status="PENDING_REGISTRATION" if int(entry.version) in self.pending else "READY",
            )
            for entry in page
        ]
        return PagedList(entries, page.token)


@pytest.fixture
def unity_catalog(workspace):
    store = open_store(workspace, Storage(**DATABRICKS_NAMES))
    return replace(store, client=UnityCatalogClient(store.uri, store.registry_uri))


def test_versions_and_rollback_under_unity_catalogs_search(unity_catalog, detector):
    registry = Registry(unity_catalog)
    assert (registry.versions(), registry.champion()) == ([], None)

    for job in "abc":
        promote(unity_catalog, detector, job)

    assert [(version.number, version.job, version.outcome, version.replaced) for version in registry.versions()] == [
        (1, "a", "it is better", None),
        (2, "b", "it is better", 1),
        (3, "c", "it is better", 2),
    ]
    assert registry.roll_back(None) == (3, 2)
    tags = unity_catalog.client.get_model_version("main.web.crawlers", "3").tags
    assert not set("".join(tags)) & set(".,-=/: ")


def test_a_run_registers_again_only_if_its_upload_was_interrupted(unity_catalog, detector):
    registry = Registry(unity_catalog)
    with recording(unity_catalog, "train", "train") as run:
        assert [registry.register(detector, run.id, "job") for _ in range(2)] == [1, 1]
        unity_catalog.client.pending = {1}
        assert registry.register(detector, run.id, "job") == 2

    assert [version.number for version in registry.versions()] == [2]


def test_looking_a_model_up_writes_nothing_and_imports_nothing_for_training(workspace, detector):
    promote(open_store(workspace, Storage()), detector)
    database = (workspace / "mlflow.db").read_bytes()
    program = (
        "import pathlib, sys\n"
        "from tsfinder.config import Storage\n"
        "from tsfinder.tracking.registry import Registry\n"
        "from tsfinder.tracking.store import open_store\n"
        "registry = Registry(open_store(pathlib.Path(sys.argv[1]), Storage()))\n"
        "model = registry.load(registry.versions()[0].number)\n"
        "print(list(model.personal), {'torch', 'matplotlib', 'sklearn', 'tsfinder.spark'} & set(sys.modules))"
    )

    printed = subprocess.check_output([sys.executable, "-c", program, workspace], cwd=Path(__file__).parents[2])

    assert printed.decode().strip() == "['blog'] set()"
    assert (workspace / "mlflow.db").read_bytes() == database
