"""Weights with and without the added features."""

import numpy as np
import pytest

from tests.clients import SPLIT, dataset, same_weights
from tsfinder.config import Model, Settings, digest
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.federated.client import detector_step
from tsfinder.model.fitting import initial_weights
from tsfinder.model.widths import narrowed, widened


@pytest.mark.parametrize(("parts", "inputs"), [("both", 61 * 7 + 16), ("residual", 61 * 7)])
def test_narrow_weights_have_the_shape_of_format_1_and_lose_nothing_in_training(parts, inputs):
    settings = Settings(model=Model(parts=parts))
    narrow = narrowed(initial_weights(settings.model, 0))
    data = dataset("a", from_evidence=True).without_added_features()

    trained = detector_step(settings)(widened(narrow), widened(narrow), 0.01, 0).run(data, SPLIT, None).weights

    assert narrow["head.0.weight"].shape == (64, inputs)
    assert not np.array_equal(narrowed(trained)["head.0.weight"], narrow["head.0.weight"])
    assert same_weights(widened(narrowed(trained)), trained)


@pytest.mark.parametrize("network", [Model(profile="paper"), Model(parts="temporal")])
def test_other_networks_are_left_alone(network):
    weights = initial_weights(network, 0)
    assert same_weights(narrowed(weights), weights)
    assert same_weights(widened(weights), weights)


def test_stored_weights_know_features_by_their_place_so_new_ones_go_last():
    assert digest(FEATURE_NAMES[:79]) == "79b291d2023f9209"
