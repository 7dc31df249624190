"""Robots' sessions as windows: nine request types are the input, and the next is the target, all in one session."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pyarrow as pa
from safetensors.numpy import load, save

from tsfinder.columns import Bools, Ints, map_distinct
from tsfinder.federated.dataset import Split
from tsfinder.resources import TYPES, Extensions, type_of
from tsfinder.sessions.splitting import split_sessions

WINDOW = 9
COLUMNS = ("source", "offset", "path")


def type_numbers(paths: pa.Array, extensions: Extensions) -> Ints:
    """Indices into TYPES."""
    return np.asarray(map_distinct(paths, lambda path: TYPES.index(type_of(path, extensions)), pa.int64()))


def windows_of(types: Ints, opens: Bools) -> tuple[Ints, Ints]:
    """For requests in session order: each one's place in its session, and [N, WINDOW] the window that it ends.

    Before a session's start, its first type is repeated.
    """
    rows = np.arange(len(types))
    first = np.maximum.accumulate(np.where(opens, rows, 0))
    return rows - first, types[np.maximum(rows[:, None] + np.arange(1 - WINDOW, 1), first[:, None])]


def cut_windows(requests: pa.Table, extensions: Extensions) -> pa.Table:
    """A row for each window, from all the requests of some sessions, with their `start`."""
    sessions = split_sessions(requests, float("inf"))
    start = np.asarray(sessions.requests["start"].cast(pa.int64()))
    opens = sessions.opens | (np.diff(start, prepend=0) != 0)
    types = type_numbers(sessions.requests["path"], extensions)
    place, windows = windows_of(types, opens)
    rows = np.flatnonzero(place >= WINDOW)
    columns = {
        "place": place[rows],
        "window": pa.FixedSizeListArray.from_arrays(windows[rows - 1].ravel().astype(np.int8), WINDOW),
        "target": types[rows].astype(np.int8),
    }
    keys = sessions.requests.select(["site", "visitor", "start", "ts"]).take(rows)
    return pa.table([*keys.columns, *columns.values()], [*keys.column_names, *columns])


@dataclass(frozen=True)
class Samples:
    """One client's windows, session after session."""

    windows: Ints
    """[N, WINDOW]"""
    targets: Ints
    opens: Bools
    """Whether a window is the first of its session."""
    seconds: Ints
    """When its target was requested."""

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        """From `cut_windows`, in any order."""
        rows = rows.sort_by([(name, "ascending") for name in ("start", "visitor", "place")]).combine_chunks()
        windows = np.array(rows["window"].chunk(0).flatten()).reshape(-1, WINDOW)
        seconds = np.asarray(rows["ts"].cast(pa.int64())) // 1_000_000
        return cls(windows, np.array(rows["target"]), np.asarray(rows["place"]) == WINDOW, seconds)

    def known(self, split: Split) -> Bools:
        """Selects the training windows. Within a session, they come before the test windows."""
        return self.seconds <= split.train_until.timestamp()

    def to_bytes(self) -> bytes:
        return save({field.name: getattr(self, field.name) for field in fields(self)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**load(content))
