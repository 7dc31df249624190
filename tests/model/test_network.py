from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.clients import dataset
from tsfinder.config import Model
from tsfinder.feature_set import FEATURES
from tsfinder.model.cpu_gru import run_gru
from tsfinder.model.fitting import Learner, choose_device, initial_weights, scores
from tsfinder.model.inputs import UNKNOWN
from tsfinder.model.metrics import ScoreCounts
from tsfinder.model.network import KNOTS, Detector, Ramps

VARIANTS = [Model(cell=cell) for cell in ("gru", "lstm", "bilstm", "rnn")] + [
    Model(parts=p) for p in ("temporal", "residual")
]


def trained(settings):
    data = dataset("a", 600)
    learner = Learner(settings, data.inputs, "cpu", forging=True)
    learner.load(initial_weights(settings, 0))
    learner.fit([np.arange(400)] * 10, data.is_crawler, 64, 0.01, seed=0)
    return learner, data


def auc(learner, data):
    later = np.arange(400, len(data.is_crawler))
    return ScoreCounts.of(learner.log_odds(later), data.is_crawler[later]).summary()["auc"]


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda settings: f"{settings.cell}-{settings.parts}")
def test_every_variant_learns(settings):
    assert auc(*trained(settings)) > 0.85


@pytest.mark.parametrize("cell", ["gru", "lstm", "bilstm", "rnn"])
def test_a_batch_gives_what_the_equations_give_for_each_session_alone(cell):
    settings, inputs = Model(profile="paper", cell=cell), dataset("a").inputs
    weights = initial_weights(settings, 1)
    network = Detector(settings).eval()
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, strict=False)

    def alone(row):
        temporal = network.temporal
        states, last = temporal.recurrent(torch.tensor(inputs.gaps[inputs.starts[row] :][: inputs.lengths[row], None]))
        query = (last[0] if "lstm" in cell else last).flatten()
        attention = temporal.energy(torch.tanh(temporal.query(query) + temporal.key(states))).softmax(0)
        joined = torch.cat([torch.tensor(inputs.features[row, :26]), temporal.output((attention * states).sum(0))])
        assert len(joined) == 42
        return network.head(joined[None]).softmax(1)[0, 1].item()

    assert scores(settings, weights, inputs)[:60] == pytest.approx([alone(row) for row in range(60)], abs=1e-5)


def test_each_ramp_rises_across_its_own_span():
    ramps = Ramps(KNOTS)
    assert (ramps(torch.tensor(KNOTS)[:, None]) * 2).round(decimals=4).equal(torch.ones(7, 6).tril(-1))
    assert not ramps(torch.tensor([[UNKNOWN]])).any()


def test_the_cpu_recurrence_has_pytorchs_states_and_gradients():
    torch.manual_seed(0)
    gru = torch.nn.GRU(3, 8)
    steps = torch.nn.utils.rnn.pack_sequence([torch.randn(length, 3) for length in (40, 7, 7, 2, 1, 1)])
    mixers = torch.randn(58, 8), torch.randn(6, 8)

    def outputs_and_gradients(states, last):
        return [
            states,
            last,
            *torch.autograd.grad((states * mixers[0]).sum() + (last * mixers[1]).sum(), gru.parameters()),
        ]

    states, last = gru(steps)
    torch.testing.assert_close(outputs_and_gradients(*run_gru(gru, steps)), outputs_and_gradients(states.data, last[0]))


def test_a_missing_referrer_field_does_not_turn_readers_into_crawlers():
    learner, data = trained(Model())
    features = data.inputs.features.copy()
    features[:, [feature.needs == "referrer" for feature in FEATURES]] = UNKNOWN

    before, after = (
        scores(Model(), learner.weights, i) for i in (data.inputs, replace(data.inputs, features=features))
    )

    assert (after[before < 0.2] > 0.8).mean() < 0.02


@pytest.mark.parametrize(
    ("assigned", "gpus", "visible", "device"),
    [
        ("2", 4, "", "cuda:2"),
        ("2", 1, "", "cuda:0"),
        ("5", 2, "3,5", "cuda:1"),
        ("GPU-b", 2, "GPU-a,GPU-b", "cuda:1"),
        (None, 2, "", "cuda:0"),
        ("1", 0, "", "cpu"),
    ],
)
def test_the_assigned_gpu_then_a_local_one_then_the_cpu(monkeypatch, assigned, gpus, visible, device):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert choose_device(assigned, gpus) == device


def test_attributions_add_up_to_the_distance_from_people():
    learner, data = trained(Model())
    crawler, people = np.flatnonzero(data.is_crawler)[0], np.flatnonzero(~data.is_crawler)[:20]
    distance = learner.log_odds(np.array([crawler]))[0] - learner.log_odds(people).mean()
    assert learner.attributions(crawler, people).sum() == pytest.approx(distance, rel=0.05)
