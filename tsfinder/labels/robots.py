"""Labels from requests for /robots.txt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Ints, flags, map_distinct
from tsfinder.features.history import DAYS, day_numbers
from tsfinder.features.traces import hashed
from tsfinder.labels.label import CRAWLER, ROBOTS_TXT, UNLISTED


@dataclass(frozen=True)
class Askers:
    """Who asked for /robots.txt at one site, and on which days."""

    by_address: bool
    keys: Ints
    """Distinct, and in order."""
    places: Ints
    """A key's rank and a day as one number, in order."""

    @classmethod
    def of(cls, asking: Sequence[pa.Table], by_address: bool) -> Self:
        """From those requests' `visitor`, `client_ip` and `date`."""
        rows = pa.concat_tables(asking)
        keys, ranks = np.unique(_keys(rows, by_address), return_inverse=True)
        return cls(by_address, keys, np.unique(ranks * DAYS + day_numbers(rows)))

    def marked(self, sessions: pa.Table, history_days: int) -> dict[str, pa.Array]:
        """`label` and `label_source`, with the unlisted sessions of whoever asked on their days or shortly before."""
        keys = _keys(sessions, self.by_address)
        rank = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        last_day = np.asarray(sessions["end"].cast(pa.date32()).cast(pa.int32()))
        before = np.searchsorted(self.places, rank * DAYS + day_numbers(sessions) - history_days)
        asked = (self.keys[rank] == keys) & (np.searchsorted(self.places, rank * DAYS + last_day, "right") > before)
        asked &= flags(pc.equal(pc.fill_null(sessions["label_source"], UNLISTED), UNLISTED))
        if self.by_address:
            asked &= flags(sessions["client_ip"].is_valid())
        return {
            "label": pc.if_else(asked, CRAWLER, sessions["label"]),
            "label_source": pc.if_else(asked, ROBOTS_TXT, sessions["label_source"]),
        }


def _keys(rows: pa.Table, by_address: bool) -> Ints:
    return np.asarray(map_distinct(rows["client_ip"], hashed, pa.int64()) if by_address else rows["visitor"])
