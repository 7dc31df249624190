import numpy as np
import pytest
from sklearn import metrics

from tsfinder.model.metrics import ScoreCounts


def test_summed_counts_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    label = random.random(5000) < 0.3
    odds = random.normal(2 * label - 1, 1.5)

    counts = ScoreCounts.of(odds[:100], label[:100]) + ScoreCounts.of(odds[100:], label[100:])

    assert counts.summary() == pytest.approx(
        {
            "loss": metrics.log_loss(label, 1 / (1 + np.exp(-odds))),
            "precision": metrics.precision_score(label, odds > 0),
            "recall": metrics.recall_score(label, odds > 0),
            "f1": metrics.f1_score(label, odds > 0),
            "auc": metrics.roc_auc_score(label, odds),
        },
        abs=1e-4,
    )
    rates, recalls, _ = metrics.roc_curve(label, odds)
    assert counts.recall_at(0.05) == pytest.approx(np.interp(0.05, rates, recalls), abs=0.005)


def test_metrics_that_one_class_cannot_define_are_left_out():
    assert ScoreCounts.of(np.array([-1.0]), np.array([False])).summary().keys() == {"loss"}
    assert ScoreCounts().summary() == {}
