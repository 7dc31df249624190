"""What each request of some sessions is: its kind, its response, and where it came from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from tsfinder.columns import Bools, Ints, distinct, flags
from tsfinder.resources import ASSETS, KINDS, Extensions, kind_of
from tsfinder.sessions import trees
from tsfinder.sessions.splitting import Sessions

METHODS = ("GET", "POST", "HEAD")

UNREFERRED, OUTSIDE, OWN, FETCHED = range(4)
"""A referrer is absent, on another site, on this one, or on this one and fetched earlier in the session."""


@dataclass(frozen=True)
class Requests:
    """One value for each request of `sessions`."""

    sessions: Sessions
    kind: Ints
    """An index into KINDS."""
    method: Ints
    """An index into METHODS, or one past them."""
    status: Ints
    url: Ints
    referrer: Ints
    url_keys: list[str]
    """These three are as in trees.Links."""
    parent: Ints
    origin: Ints
    from_search: Bools
    referrer_logged: Bools

    @classmethod
    def of(cls, sessions: Sessions, hosts_on: trees.HostsOn, extensions: Extensions) -> Self:
        table = sessions.requests
        paths, path_codes = distinct(table["path"])
        methods, method_codes = distinct(table["method"])
        links = trees.read_links(table, hosts_on)
        parent = trees.find_parents(sessions.number, links.url, links.referrer)
        referred = flags(table["referrer"].is_valid())
        return cls(
            sessions,
            kind=np.array([KINDS.index(kind_of(path, extensions)) for path in paths], np.int64)[path_codes],
            method=np.array([METHODS.index(name) if name in METHODS else len(METHODS) for name in methods], np.int64)[
                method_codes
            ],
            status=np.asarray(pc.fill_null(table["status"], 0), np.int64),
            url=links.url,
            referrer=links.referrer,
            url_keys=links.url_keys,
            parent=parent,
            origin=np.select([parent != trees.NONE, links.own, referred], [FETCHED, OWN, OUTSIDE], UNREFERRED),
            from_search=links.from_search,
            referrer_logged=flags(table["referrer_logged"]),
        )

    @property
    def is_asset(self) -> Bools:
        return np.isin(self.kind, [KINDS.index(kind) for kind in ASSETS])

    def stripped(self) -> tuple["Requests", Ints]:
        """As a reader with a warm cache who typed the address would have made them; and the sessions that remain."""
        kept = ~self.is_asset
        sessions, numbers = self.sessions.only(kept)
        position = np.append(np.where(kept, np.cumsum(kept) - 1, trees.NONE), trees.NONE)
        parent, origin = position[self.parent[kept]], self.origin[kept]
        origin = np.select([origin == OUTSIDE, (origin == FETCHED) & (parent == trees.NONE)], [UNREFERRED, OWN], origin)
        return Requests(
            sessions,
            kind=self.kind[kept],
            method=self.method[kept],
            status=self.status[kept],
            url=self.url[kept],
            referrer=self.referrer[kept],
            url_keys=self.url_keys,
            parent=parent,
            origin=origin,
            from_search=np.zeros(len(origin), bool),
            referrer_logged=self.referrer_logged[kept],
        ), numbers
