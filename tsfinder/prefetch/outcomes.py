"""How a predictor did, as counts that clients can add up."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tsfinder.columns import Floats, Ints
from tsfinder.resources import TYPES


def pairs(rows: Ints, columns: Ints) -> Ints:
    """How often each pair of types occurs."""
    count = len(TYPES)
    return np.bincount(rows.astype(np.int64) * count + columns, minlength=count * count).reshape(count, count)


@dataclass(frozen=True)
class Outcome:
    confusion: Ints
    """[true, predicted]"""
    in_top_3: int
    changes: int
    """Windows whose target differs from their last type."""
    changes_foreseen: int

    @classmethod
    def of(cls, scores: Floats, windows: Ints, targets: Ints) -> Self:
        ranked, changed = np.argsort(-scores, axis=1, kind="stable")[:, :3], targets != windows[:, -1]
        right = ranked == targets[:, None]
        return cls(pairs(targets, ranked[:, 0]), int(right.sum()), int(changed.sum()), int(right[changed, 0].sum()))

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*(left + right for left, right in zip(vars(self).values(), vars(other).values(), strict=True)))

    def summary(self) -> dict[str, float]:
        """Macro F1 is over the types that occur among the targets."""
        right, true, predicted = self.confusion.diagonal(), self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        metrics = {
            "accuracy": right.sum() / true.sum(),
            "macro_f1": (2 * right[true > 0] / (true + predicted)[true > 0]).mean(),
            "top_3_accuracy": self.in_top_3 / true.sum(),
            **({"change_accuracy": self.changes_foreseen / self.changes} if self.changes else {}),
        }
        return {name: float(value) for name, value in metrics.items()}
