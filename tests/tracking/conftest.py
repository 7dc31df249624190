import shutil

import pytest

from tsfinder import config
from tsfinder.model import fitting
from tsfinder.model.stored import Card, Model
from tsfinder.prefetch import training
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.resources import EXTENSIONS
from tsfinder.tracking.store import open_store


@pytest.fixture(scope="session")
def empty_workspace(tmp_path_factory):
    """Creating MLflow's tables takes seconds, so tests copy these."""
    folder = tmp_path_factory.mktemp("empty")
    open_store(folder, config.Storage(name="unused"))
    return folder


@pytest.fixture
def workspace(empty_workspace, tmp_path):
    return shutil.copytree(empty_workspace, tmp_path / "workspace")


@pytest.fixture(scope="session")
def detector():
    network = config.Model()
    card = Card(network=network, feature_hash="abc", seen_until={})
    return Model(card, fitting.initial_weights(network, 0), {"blog": fitting.initial_weights(network, 1)})


@pytest.fixture(scope="session")
def type_model():
    return TypeModel(dict(EXTENSIONS), training.initial_weights(4, 0), {"blog": training.initial_weights(4, 1)})
