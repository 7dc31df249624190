"""What the run behind a model version recorded."""

from dataclasses import dataclass, field
from typing import Self

from mlflow.exceptions import MlflowException

from tsfinder.tracking.store import Store

_TEST_MEANS = "test/site_mean_"


@dataclass(frozen=True)
class Recorded:
    settings: dict[str, str] = field(default_factory=dict)
    """By `section.key`."""
    figures: dict[str, float] = field(default_factory=dict)
    """The means over sites of its own test."""

    @classmethod
    def of(cls, store: Store, run_id: str) -> Self:
        """Empty if the run has been deleted."""
        try:
            logged = store.client.get_run(run_id).data
        except MlflowException:
            return cls()
        return cls(
            {key: value for key, value in logged.params.items() if not key.startswith("delta.")},
            {key.removeprefix(_TEST_MEANS): value for key, value in logged.metrics.items() if _TEST_MEANS in key},
        )

    def differences(self, other: Self) -> dict[str, tuple[str, str]]:
        """The settings that both recorded, with other values."""
        pairs = ((key, (value, other.settings.get(key, value))) for key, value in sorted(self.settings.items()))
        return {key: values for key, values in pairs if values[0] != values[1]}
