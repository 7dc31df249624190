"""`Learner` is the reference. Without a GPU, `GpuLearner` runs its padded steps on the CPU, with no graphs.

With `--noconftest`, this file needs only pytest and the packages of the GPU benchmark.
"""

import numpy as np
import pytest
import torch

from tsfinder.config import Model
from tsfinder.feature_set import FEATURES, MAX_STEPS
from tsfinder.model import augmentation, gpu_learner
from tsfinder.model.fitting import Learner, initial_weights, scores
from tsfinder.model.gpu_learner import GpuLearner
from tsfinder.model.inputs import STEP_VECTORS, Inputs
from tsfinder.model.metrics import ScoreCounts

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])
VARIANTS = [{"cell": cell} for cell in ("gru", "lstm", "bilstm", "rnn")]
VARIANTS += [{"parts": "temporal"}, {"parts": "residual"}, {"profile": "paper"}]
for_each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: next(iter(variant.values())))

LENGTHS = np.array([1, MAX_STEPS, 2, 16, 17, 1, 40, 3, 5, 1, 9, 60, 2, 2, 18, 7, 1, 4, 30])
ROWS = np.arange(len(LENGTHS))
IS_CRAWLER = ROWS % 3 == 0


@pytest.fixture(autouse=True)
def small_scoring_batches(monkeypatch):
    monkeypatch.setattr(gpu_learner, "_SCORING_BATCHES", dict.fromkeys(gpu_learner._SCORING_BATCHES, 4))


def random_inputs(seed, lengths=LENGTHS):
    random, steps = np.random.default_rng(seed), lengths.sum()
    features = random.random((len(lengths), len(FEATURES)), np.float32)
    return Inputs(features, random.random(steps, np.float32), random.integers(len(STEP_VECTORS), size=steps), lengths)


def started(kind, settings, device, seed=0, forging=False):
    learner = kind(settings, random_inputs(seed), device, forging)
    learner.load(initial_weights(settings, seed))
    return learner


@on_each_device
@for_each_variant
def test_it_takes_the_steps_of_the_cpus_learner(monkeypatch, variant, device):
    monkeypatch.setattr(augmentation, "HIDDEN_FIELD_SHARE", 0)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(gpu_learner, "_PADDED_AT_ONCE", 30)
    settings = Model(dropout=0, hidden_size=8, width=8, **variant)

    for seed, rate in enumerate([0.01, 0.003]):  # the second client replays the graphs of the first
        padded, packed = started(GpuLearner, settings, device, seed), started(Learner, settings, "cpu", seed)
        losses = [learner.fit([ROWS, ROWS], IS_CRAWLER, 10, rate, seed) for learner in (padded, packed)]

        assert losses[0] == pytest.approx(losses[1], abs=1e-3)
        assert padded.log_odds(ROWS[::-1].copy()) == pytest.approx(packed.log_odds(ROWS)[::-1], abs=5e-3)
        packed.load(padded.weights)
        assert padded.log_odds(ROWS) == pytest.approx(packed.log_odds(ROWS), abs=1e-4)


@on_each_device
def test_a_client_is_not_affected_by_another_in_its_process(device):
    def weights(interrupted):
        learner = started(GpuLearner, Model(), device, forging=True)
        if interrupted:
            started(GpuLearner, Model(), device, seed=1).fit([ROWS], IS_CRAWLER, 10, float("nan"), seed=1)
        learner.fit([ROWS], IS_CRAWLER, 10, 0.01, seed=0)
        if interrupted:
            started(GpuLearner, Model(), device, seed=1).log_odds(ROWS)
        return learner.weights

    np.testing.assert_equal(weights(interrupted=False), weights(interrupted=True))


@on_each_device
def test_no_rows_have_no_log_odds(device):
    assert started(GpuLearner, Model(), device).log_odds(ROWS[:0]).shape == (0,)


@needs_gpu
@pytest.mark.parametrize("variant", [*VARIANTS, {"hidden_size": 256}], ids=str)
def test_it_learns_weights_that_score_the_same_on_a_cpu(variant):
    settings, inputs = Model(**variant), random_inputs(0, np.tile(LENGTHS, 30))
    is_crawler = np.tile(IS_CRAWLER, 30)
    inputs.features[is_crawler] /= 2
    inputs.gaps[np.repeat(is_crawler, inputs.lengths)] /= 4
    learner = GpuLearner(settings, inputs, "cuda:0", forging=settings.profile == "default")
    learner.load(initial_weights(settings, 0))

    learner.fit([np.arange(400)] * 10, is_crawler, 64, 0.01, seed=0)

    later = np.arange(400, len(is_crawler))
    assert ScoreCounts.of(learner.log_odds(later), is_crawler[later]).summary()["auc"] > 0.85
    on_gpu, on_cpu = (scores(settings, learner.weights, inputs, device) for device in ("cuda:0", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-2)


@needs_gpu
def test_more_steps_wait_for_the_gpu_no_more_often():
    learner = started(GpuLearner, Model(), "cuda:0", forging=True)

    def waits(batch_size):
        learner.fit([ROWS], IS_CRAWLER, batch_size, 0.01, seed=0)  # records the graphs
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchroniz") as seen:
            learner.fit([ROWS], IS_CRAWLER, batch_size, 0.01, seed=0)
        torch.cuda.set_sync_debug_mode("default")
        return sum("called a synchronizing" in str(warning.message) for warning in seen)

    assert waits(3) == waits(20) > 0
