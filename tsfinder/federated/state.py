"""All that the aggregator knows between two rounds. Saved, it is the checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from tsfinder.model.stored import Weights, load_weights, save_weights


class TrainingProgress(BaseModel):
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


class _Record(BaseModel):
    standing: TrainingProgress
    clients: dict[str, list[str]]
    """For each stored snapshot, the clients' names in the order in which their weights are stacked."""


@dataclass(frozen=True)
class Snapshot:
    shared: Weights
    personal: dict[str, Weights] = field(default_factory=dict)
    """By client name, for those that have trained."""


@dataclass(frozen=True)
class State:
    progress: TrainingProgress
    latest: Snapshot
    best: Snapshot

    def save(self, file: Path) -> None:
        """Clients' weights are stacked, because writing many small tensors is slower than writing a few large ones."""
        snapshots = {"latest": self.latest} | ({} if self.best is self.latest else {"best": self.best})
        groups = {}
        for which, snapshot in snapshots.items():
            groups[which] = snapshot.shared
            if personal := list(snapshot.personal.values()):
                groups[f"{which}/clients"] = {name: np.array([each[name] for each in personal]) for name in personal[0]}
        clients = {which: list(snapshot.personal) for which, snapshot in snapshots.items()}
        save_weights(file, groups, _Record(standing=self.progress, clients=clients).model_dump_json())

    @classmethod
    def load(cls, file: Path) -> Self:
        groups, text = load_weights(file)
        record = _Record.model_validate_json(text)

        def snapshot(which: str) -> Snapshot:
            personal = {
                client: {name: stack[row] for name, stack in groups[f"{which}/clients"].items()}
                for row, client in enumerate(record.clients[which])
            }
            return Snapshot(groups[which], personal)

        latest = snapshot("latest")
        return cls(record.standing, latest, snapshot("best") if "best" in groups else latest)

    @classmethod
    def interrupted(cls, file: Path, job: str) -> Self | None:
        """The checkpoint in `file`, if there is one and it belongs to this job."""
        state = cls.load(file) if file.exists() else None
        return state if state and state.progress.job == job else None
