"""Access path trees: which request of a session led to which."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Floats, Ints, distinct, distinct_rows
from tsfinder.sessions.splitting import Sessions
from tsfinder.sessions.urls import bare_host, is_search_engine, split_referrer, url_key

NONE = -1

HostsOn = Callable[[date], frozenset[str]]
"""The site's own bare hosts on a UTC day."""


@dataclass(frozen=True)
class Shapes:
    """For each session. As in the paper, a tree is one request with the requests that it referred."""

    trees: Floats
    widest: Floats
    single_nodes: Floats


@dataclass(frozen=True)
class Links:
    """For each request."""

    url: Ints
    """A number for its URL, or NONE."""
    referrer: Ints
    """The number of its referrer, if that is on the site's own hosts; else NONE."""
    url_keys: list[str]
    """The URL that each number stands for."""
    own: Bools
    from_search: Bools


def read_links(requests: pa.Table, hosts_on: HostsOn) -> Links:
    numbers: dict[str, int] = {}
    targets, url_codes = distinct_rows(requests.select(["path", "query"]))
    urls = pc.binary_join_element_wise(targets["path"], pc.fill_null(targets["query"], ""), "?").to_pylist()
    keys = [url and url_key(url.removesuffix("?")) for url in urls]
    url = np.array([numbers.setdefault(key, len(numbers)) if key else NONE for key in keys], np.int64)[url_codes]

    referrers, referrer_codes = distinct(requests["referrer"])
    parts = [split_referrer(referrer) or ("", "") for referrer in referrers]
    referrer = np.array([numbers.setdefault(key, len(numbers)) if key else NONE for _, key in parts], np.int64)[
        referrer_codes
    ]

    # Whether a referrer is the site's own depends on three things, and few of their combinations occur.
    from_hosts, host_of_referrer = distinct(pa.array([host for host, _ in parts], pa.string()))
    from_codes = host_of_referrer[referrer_codes]
    hosts, host_codes = distinct(requests["host"])
    days, day_codes = distinct(requests["ts"].cast(pa.date32()))
    combined = (from_codes * len(hosts) + host_codes) * len(days) + day_codes
    _, examples, cases = np.unique(combined, return_index=True, return_inverse=True)
    own = [
        from_hosts[source] in hosts_on(days[day]) or from_hosts[source] == bare_host(hosts[host] or "")
        for source, host, day in zip(from_codes[examples], host_codes[examples], day_codes[examples], strict=True)
    ]
    is_own = np.array(own, bool)[cases] & np.array([bool(host) for host in from_hosts], bool)[from_codes]
    from_search = np.array([is_search_engine(host) for host in from_hosts], bool)[from_codes]
    return Links(url, np.where(is_own, referrer, NONE), list(numbers), is_own, from_search)


def find_parents(session: Ints, url: Ints, referrer: Ints) -> Ints:
    """For each request, the latest earlier one of its session that fetched its referrer; else NONE."""
    count = len(session)
    width = int(max(url.max(initial=0), referrer.max(initial=0))) + 2
    _, places = np.unique(
        np.concatenate([session * width + url + 1, session * width + referrer + 1]), return_inverse=True
    )
    fetched, wanted = places[:count], places[count:]
    ordered = np.sort(fetched * count + np.arange(count))
    before = np.searchsorted(ordered, wanted * count + np.arange(count)) - 1
    place, parent = np.divmod(ordered[before], count or 1)
    return np.where((before >= 0) & (place == wanted) & (referrer != NONE), parent, NONE)


def measure(sessions: Sessions, parents: Ints) -> Shapes:
    children = np.bincount(parents[parents != NONE], minlength=len(parents))
    return Shapes(
        trees=sessions.total(children > 0),
        widest=np.maximum.reduceat(children, sessions.first).astype(np.float64),
        single_nodes=sessions.total((children == 0) & (parents == NONE)),
    )
