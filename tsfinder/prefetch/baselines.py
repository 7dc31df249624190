"""The paper's six other predictors, and two trivial ones: the most common type, and the same type as the last."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from tsfinder.columns import Floats, Ints
from tsfinder.prefetch.outcomes import pairs
from tsfinder.resources import TYPES

_MOST_WINDOWS = {"svm": 5_000, "feed_forward": 20_000}
"""These predictors train on a sample of this size. An SVM's training time grows with the square of it."""


def baseline_scores(known: Ints, targets: Ints, windows: Ints, seed: int) -> Iterator[tuple[str, Floats]]:
    """Each trains on `known` windows and their `targets`, and scores every type for each of `windows`."""
    common = np.bincount(targets, minlength=len(TYPES)) / (len(targets) + 1)  # also breaks ties in other scores
    same = np.eye(len(TYPES))[windows[:, -1]]
    yield "markov", pairs(known[:, -1], targets)[windows[:, -1]] + (same + common) / 2
    unseen, repeats = np.unique(windows, axis=0, return_inverse=True)
    for name, classifier in _classifiers(seed).items():
        rows = np.random.default_rng(seed).permutation(len(known))[: _MOST_WINDOWS.get(name)]
        scores = _fitted(classifier, known[rows], targets[rows], unseen, encode=name != "naive_bayes")
        yield name, scores[repeats.ravel()] + common * 1e-9
    yield "most_common", np.tile(common, (len(windows), 1))
    yield "same_as_last", same + common


def _classifiers(seed: int) -> dict[str, Any]:
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import CategoricalNB
    from sklearn.neural_network import MLPClassifier
    from sklearn.svm import SVC
    from sklearn.tree import DecisionTreeClassifier

    return {
        "logistic_regression": LogisticRegression(max_iter=200),
        "decision_tree": DecisionTreeClassifier(criterion="entropy", min_samples_leaf=10, random_state=seed),
        "svm": SVC(),
        "naive_bayes": CategoricalNB(min_categories=len(TYPES)),
        "feed_forward": MLPClassifier(
            (32,), "logistic", alpha=0.03, learning_rate_init=0.01, max_iter=40, random_state=seed
        ),
    }


def _fitted(classifier: Any, known: Ints, targets: Ints, windows: Ints, encode: bool) -> Floats:
    from sklearn.exceptions import ConvergenceWarning

    classes, scores = np.unique(targets), np.full((len(windows), len(TYPES)), -1e6)
    if len(classes) == 1:
        scores[:, classes] = 1
        return scores
    inputs = [
        np.eye(len(TYPES), dtype=np.float32)[rows].reshape(len(rows), -1) if encode else rows
        for rows in (known, windows)
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        classifier.fit(inputs[0], targets)
    predicted = getattr(classifier, "predict_proba", getattr(classifier, "decision_function", None))(inputs[1])  # type: ignore[misc]
    scores[:, classes] = predicted if predicted.ndim == 2 else np.stack([-predicted, predicted], axis=1)
    return scores
