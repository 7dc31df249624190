"""What a session leaves for later ones to look back on.

Only its requests on its first day count. So a day's history never changes because a session goes on.
"""

import ipaddress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tsfinder.columns import Bools, Ints, distinct_rows, factorised, map_distinct
from tsfinder.logs.addresses import as_ip
from tsfinder.schemas import TRACE
from tsfinder.sessions.requests import OUTSIDE, OWN, Requests

_DAY = 86_400_000_000

MOST_TARGETS = 10
"""Distinct URLs that are kept of a session, assets aside."""


def trace(requests: Requests, start: Ints) -> dict[str, pa.Array]:
    """The fields of TRACE, and `path_names`, which spells out `paths`. `start` is each session's, in microseconds."""
    sessions, table = requests.sessions, requests.sessions.requests
    counted = sessions.micros // _DAY == (start // _DAY)[sessions.number]
    asset, page = counted & requests.is_asset, counted & ~requests.is_asset
    # Without referrers, an asset after a page is all that can be seen of rendering.
    embedded = np.where(requests.referrer_logged, requests.origin >= OWN, (sessions.total(page) > 0)[sessions.number])
    counts = {
        "pages": page,
        "assets": asset,
        "errors": page & (requests.status >= 400),
        "followed": page & (requests.origin >= OWN),
        "outside": counted & (requests.origin == OUTSIDE),
    }
    targets, codes = distinct_rows(table.select(["method", "path", "query"]))
    path = pc.binary_join_element_wise(*(pc.fill_null(targets[name], "-") for name in ("method", "path")), " ")
    url = pc.binary_join_element_wise(path, pc.fill_null(targets["query"], ""), "?")
    offsets, rows = _first_distinct(sessions.number, factorised(url)[1][codes], page)
    path, url = (pc.dictionary_encode(column.combine_chunks()).take(codes[rows]) for column in (path, url))
    fields = {
        **{name: pa.array(sessions.total(holds).astype(np.int64)) for name, holds in counts.items()},
        "region": map_distinct(networks(table["client_ip"].take(sessions.first))[2], hashed, pa.int64()),
        "rendered": pa.array(sessions.total(asset & embedded & (requests.status < 400)) >= 2),
        "searched": pa.array(sessions.total(page & requests.from_search) > 0),
        "urls": pa.ListArray.from_arrays(offsets, map_distinct(url, hashed, pa.int64())),
        "paths": pa.ListArray.from_arrays(offsets, map_distinct(path, hashed, pa.int64())),
    }
    return {
        "trace": pa.StructArray.from_arrays([fields[name] for name in TRACE.names], fields=list(TRACE)),
        "path_names": pa.ListArray.from_arrays(offsets, path.cast(pa.string())),
    }


def hashed(text: str | None) -> int:
    return xxhash.xxh3_64_intdigest((text or "").encode()) >> 1


def networks(clients: pa.Array) -> tuple[pa.Array, pa.Array, pa.Array]:
    """Each address, its /24 and its /16; for IPv6 the /48 and /32; for a host name its domains."""
    names, codes = factorised(clients)
    names = pc.fill_null(names, "")
    parts = pc.split_pattern(names, ".")
    near, far = (pc.binary_join(pc.list_slice(parts, 0, length), ".") for length in (3, 2))
    others = pc.invert(pc.match_substring_regex(names, r"^[^:]*\d$"))
    if pc.any(others).as_py():
        wider = map_distinct(names.filter(others), _wider, pa.list_(pa.string()))
        near, far = (pc.replace_with_mask(own, others, pc.list_element(wider, n)) for n, own in enumerate((near, far)))
    address, network, region = (pc.dictionary_encode(column).take(codes) for column in (names, near, far))
    return address, network, region


def _wider(name: str) -> list[str]:
    if ":" in name and (ip := as_ip(name)):
        return [str(ipaddress.ip_network((ip, bits), strict=False)) for bits in (48, 32)]
    return [".".join(name.split(".")[-length:]) for length in (3, 2)]


def _first_distinct(session: Ints, value: Ints, wanted: Bools) -> tuple[pa.Array, Ints]:
    """List offsets for each session, and the rows of its first distinct wanted values."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.sort(np.unique(session[rows] * (value.max(initial=0) + 1) + value[rows], return_index=True)[1])]
    rows = rows[np.arange(len(rows)) - np.searchsorted(session[rows], session[rows]) < MOST_TARGETS]
    return pa.array(np.searchsorted(session[rows], np.arange(session.max(initial=-1) + 2)), pa.int32()), rows
