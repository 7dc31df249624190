"""All that the aggregator knows between two rounds. Saved, it is the checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from tsfinder.model.stored import Weights, load_weights, save_weights


class Standing(BaseModel):
    job: str = ""
    """A hash of the data and settings: only the same job may resume."""
    run_id: str = ""
    round: int = 0
    """The last one finished."""
    best_round: int = 0
    best_loss: float | None = None
    losses: dict[str, float] = {}
    """Each client's latest validation loss."""
    bytes_exchanged: int = 0


@dataclass(frozen=True)
class Snapshot:
    shared: Weights
    personal: dict[str, Weights] = field(default_factory=dict)
    """By client name, for those that have trained."""


@dataclass(frozen=True)
class State:
    standing: Standing
    latest: Snapshot
    best: Snapshot

    def save(self, file: Path) -> None:
        groups = {}
        for which, snapshot in {"latest": self.latest, "best": self.best}.items():
            groups[which] = snapshot.shared
            groups.update({f"{which}/{client}": weights for client, weights in snapshot.personal.items()})
        save_weights(file, groups, self.standing.model_dump_json())

    @classmethod
    def load(cls, file: Path) -> Self:
        groups, record = load_weights(file)

        def snapshot(which: str) -> Snapshot:
            own = {name.partition("/")[2]: groups[name] for name in groups if name.startswith(f"{which}/")}
            return Snapshot(groups[which], own)

        return cls(Standing.model_validate_json(record), snapshot("latest"), snapshot("best"))

    @classmethod
    def interrupted(cls, file: Path, job: str) -> Self | None:
        """Where this same job stopped, if it did."""
        state = cls.load(file) if file.exists() else None
        return state if state and state.standing.job == job else None
