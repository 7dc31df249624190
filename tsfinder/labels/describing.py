"""The first step for a bucket of requests: its sessions, their own features, and the labels that need no context."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from tsfinder import config
from tsfinder.features.table import features_of
from tsfinder.labels.labeller import Labeller
from tsfinder.labels.robots import Askers
from tsfinder.schemas import DESCRIBED_SESSION
from tsfinder.sessions import table
from tsfinder.sessions.hosts import own_on


@dataclass(frozen=True)
class Describer:
    """For one site."""

    settings: config.Sessions
    labeller: Labeller
    inferred_hosts: dict[date, frozenset[str]]
    askers: Askers | None

    def describe(self, requests: pa.Table) -> pa.Table:
        """DESCRIBED_SESSION rows, from all the requests of some visitors."""
        sessions = table.sessions_of(requests, self.settings)
        columns = table.describe(sessions) | self.labeller.of_sessions(sessions)
        if self.askers:
            columns |= self.askers.marked(pa.table(columns), self.settings.history_days)
        columns |= features_of(sessions, own_on(self.settings.hosts, self.inferred_hosts), self.settings)
        columns["campaign"] = pa.nulls(len(sessions.first), pa.string())
        return pa.table(columns).select(DESCRIBED_SESSION.names).cast(DESCRIBED_SESSION)
