"""The user's corrections, laid over the labels when sessions are scored or trained on."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import holds, with_columns
from tsfinder.labels.label import OVERRIDE


class Corrections:
    """Rows of the corrections table. One with no agent is for any, and one with no label withdraws earlier ones."""

    def __init__(self, rows: Iterable[dict[str, Any]]) -> None:
        self._by_address: dict[str, list[dict[str, Any]]] = {}
        for row in sorted(rows, key=lambda row: row["number"]):
            self._by_address.setdefault(row["client_ip"], []).append(row)
        self.columns = ["site", "client_ip", "user_agent", "start", "end"] if self._by_address else []
        """What it reads of the sessions."""

    def applied(self, sessions: pa.Table) -> pa.Table:
        """With `corrected`, which marks the sessions whose label is now a correction's."""
        labels = self._labels(sessions)
        corrected = labels.is_valid()
        source = pc.if_else(corrected, OVERRIDE, sessions["label_source"])
        label = pc.coalesce(labels, sessions["label"])
        return with_columns(sessions, {"label": label, "label_source": source, "corrected": corrected})

    def _labels(self, sessions: pa.Table) -> pa.Array:
        if not self._by_address:
            return pa.nulls(len(sessions), pa.string())
        labels = np.full(len(sessions), None)
        rows = np.flatnonzero(holds(sessions["client_ip"], pc.is_in, pa.array(self._by_address)))
        for row, session in zip(rows, sessions.select(self.columns).take(rows).to_pylist(), strict=True):
            for fix in self._by_address[session["client_ip"]]:
                same_visitor = fix["site"] == session["site"] and fix["user_agent"] in (None, session["user_agent"])
                if same_visitor and fix["start"] <= session["end"] and session["start"] <= fix["end"]:
                    labels[row] = fix["label"]
        return pa.array(labels, pa.string())
