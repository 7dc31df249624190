"""Model versions, and the alias that says which one scores."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Generic, TypeVar

from mlflow.entities.model_registry import ModelVersion, ModelVersionSearch
from mlflow.exceptions import MlflowException

from tsfinder.errors import UserError
from tsfinder.model.stored import Model
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.tracking.store import Store

CHAMPION = "champion"
MODEL_FILE = "model.safetensors"

EXPERIMENT, STARTER = "experiment ", "starter "
"""These begin the `job` of a version that was trained with --no-promote, and of one that holds starter weights."""

_NOT_FOUND = "RESOURCE_DOES_NOT_EXIST"
_PAGE_SIZE = 1000
_PARALLEL_REQUESTS = 8

Stored = TypeVar("Stored", Model, TypeModel)


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    created: datetime
    job: str
    """The hash of the data and settings that it was trained on."""
    outcome: str
    """Why it was promoted or not. Empty until that is decided."""
    replaced: int | None
    """The number of the champion that it replaced."""

    @property
    def is_starter(self) -> bool:
        return self.job.startswith(STARTER)

    @property
    def is_experiment(self) -> bool:
        return self.job.startswith(EXPERIMENT)


def _as_version(entry: ModelVersion) -> Version:
    return Version(
        number=int(entry.version),
        run_id=entry.run_id or "",
        created=datetime.fromtimestamp(entry.creation_timestamp / 1000, UTC),
        job=entry.tags.get("job", ""),
        outcome=entry.tags.get("outcome", ""),
        replaced=int(entry.tags["replaced"]) if "replaced" in entry.tags else None,
    )


class _Registry(Generic[Stored]):
    def __init__(self, store: Store, kind: type[Stored], suffix: str, loader: str, description: str) -> None:
        self._client, self._name = store.client, store.model_name + suffix
        self._kind: type[Stored] = kind
        self._loader, self._description = Path(__file__).with_name(loader), description

    def versions(self) -> list[Version]:
        """Oldest first."""
        entries = self._search()
        if any(isinstance(entry, ModelVersionSearch) for entry in entries):
            # Unity Catalog leaves tags out of search results, so each version takes a request.
            with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
                entries = list(pool.map(lambda hit: self._client.get_model_version(self._name, hit.version), entries))
        return list(map(_as_version, entries))

    def version(self, number: int) -> Version:
        try:
            return _as_version(self._client.get_model_version(self._name, str(number)))
        except MlflowException as error:
            if error.error_code != _NOT_FOUND:
                raise
            raise UserError(f"There is no model version {number}. `tsfinder model list` shows them.") from None

    def champion(self) -> int | None:
        aliases = self._aliases()
        return int(aliases[CHAMPION]) if aliases and CHAMPION in aliases else None

    def load(self, number: int) -> Stored:
        """Reads the weights directly: scoring runs no code from the store."""
        run_id = self.version(number).run_id
        with tempfile.TemporaryDirectory() as folder:
            try:
                file = self._client.download_artifacts(run_id, f"model/artifacts/{MODEL_FILE}", folder)
            except (MlflowException, OSError):
                raise UserError(f"The file of model version {number} is missing from MLflow's artifacts.") from None
            return self._kind.load(Path(file))

    def register(self, model: Stored, run_id: str, job: str) -> int:
        """Returns the number of the run's version. It creates one, unless an interrupted attempt already has."""
        from mlflow import pyfunc

        from tsfinder.tracking.signatures import example_and_signature

        if earlier := [entry for entry in self._search() if entry.run_id == run_id]:
            return int(earlier[0].version)
        example, signature = example_and_signature(model)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            model.save(folder / MODEL_FILE)
            pyfunc.save_model(
                str(folder / "model"),
                python_model=str(self._loader),
                artifacts={"model": str(folder / MODEL_FILE)},
                signature=signature,
                input_example=example,
                pip_requirements=[f"{package}=={installed(package)}" for package in ("tsfinder", "mlflow")],
            )
            self._client.log_artifacts(run_id, str(folder / "model"), "model")
        if self._aliases() is None:
            self._client.create_registered_model(self._name, description=self._description)
        source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
        tags = {"job": job} if job else None
        created = self._client.create_model_version(self._name, source, run_id, tags, description=self._description)
        return int(created.version)

    def describe(self, number: int, markdown: str) -> None:
        self._client.update_model_version(self._name, str(number), markdown)

    def decide(self, number: int, promote: bool, outcome: str) -> None:
        if promote:
            self.make_champion(number)
        self._tag(number, "outcome", outcome)

    def make_champion(self, number: int) -> None:
        if (former := self.champion()) != number:
            if former:
                self._tag(number, "replaced", str(former))
            self._client.set_registered_model_alias(self._name, CHAMPION, str(number))

    def retire_champion(self) -> None:
        if self.champion():
            self._client.delete_registered_model_alias(self._name, CHAMPION)

    def roll_back(self, to: int | None) -> tuple[int, int]:
        """Gives the alias to version `to`, else to the champion before this one. Returns the old and the new."""
        current, versions = self.champion(), {version.number: version for version in self.versions()}
        if current is None and versions:
            raise UserError("No version is the champion. `tsfinder model promote VERSION` makes one.")
        if current is None:
            raise UserError("There is no model yet. `tsfinder run` or `tsfinder train` makes one.")
        target = to or versions[current].replaced
        if target is None:
            raise UserError(f"Version {current} is the first champion, so there is none to go back to.")
        if target not in versions:
            raise UserError(f"There is no model version {target}. `tsfinder model list` shows them.")
        self._client.set_registered_model_alias(self._name, CHAMPION, str(target))
        return current, target

    def _search(self) -> list[ModelVersion]:
        """The complete versions, oldest first. Unity Catalog filters by name alone, and does not sort."""
        entries: list[ModelVersion] = []
        token = None
        try:
            while True:
                page = self._client.search_model_versions(f"name='{self._name}'", _PAGE_SIZE, page_token=token)
                entries += page
                if not (token := page.token):
                    break
        except MlflowException as error:
            if error.error_code != _NOT_FOUND:
                raise
        # In Unity Catalog, a version whose upload was interrupted stays pending, without its files.
        return sorted((entry for entry in entries if entry.status == "READY"), key=lambda entry: int(entry.version))

    def _tag(self, number: int, key: str, value: str) -> None:
        """Unity Catalog refuses keys that contain any of `.,-=/:`."""
        self._client.set_model_version_tag(self._name, str(number), key, value)

    def _aliases(self) -> dict[str, str] | None:
        """None if no model has been registered."""
        try:
            return dict(self._client.get_registered_model(self._name).aliases)
        except MlflowException as error:
            if error.error_code != _NOT_FOUND:
                raise
            return None


class Registry(_Registry[Model]):
    """The versions of the crawler detector."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, Model, "", "pyfunc_model.py", "Scores web sessions: 0 human, 1 crawler.")


class TypeRegistry(_Registry[TypeModel]):
    """The versions of the request-type predictor."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, TypeModel, "-prefetch", "pyfunc_types.py", "Predicts a robot's next request type.")

    def promote(self, model: TypeModel, run_id: str) -> int:
        number = self.register(model, run_id, "")
        self.decide(number, True, "it is the latest")
        return number
