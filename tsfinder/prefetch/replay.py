"""Replaying a site's later requests through each cache policy."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.signal import lfilter

from tsfinder.columns import Bools, Ints, distinct_rows, flags, holds
from tsfinder.labels.label import HUMAN
from tsfinder.prefetch.caches import Request, policies
from tsfinder.prefetch.elman import probabilities
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.prefetch.samples import type_numbers, windows_of
from tsfinder.resources import ROBOTS_TXT, TYPES
from tsfinder.verdicts.decision import DECLARED

COLUMNS = ("source", "offset", "method", "host", "path", "query", "status", "bytes")
OF_VERDICT = ("verdict", "basis")

SIZES = (0.01, 0.05, 0.2)
"""Cache sizes, as shares of the total bytes of the distinct resources in the replay."""

_FAVOURITES = 3
_MEMORY = 0.02
"""The weight of the latest prediction in the moving average that gives `Request.expected`."""


@dataclass(frozen=True)
class Trace:
    requests: list[Request]
    by_people: Bools
    """Whether each request's verdict is `human`. It is used to measure policies, and they never see it."""
    favourites: dict[int, list[tuple[int, int]]]


def trace_of(requests: pa.Table, after: float, model: TypeModel, gap_seconds: float) -> Trace:
    """The cacheable requests of one site that came later than `after`, in Unix seconds. Earlier ones are history."""
    requests = requests.sort_by([(name, "ascending") for name in ("ts", "source", "offset")])
    seconds, visitor = np.asarray(requests["ts"].cast(pa.int64())) // 1_000_000, np.asarray(requests["visitor"])
    types, robot = type_numbers(requests["path"], model.extensions), _known_robots(requests, visitor)
    chances = np.zeros((len(types), len(TYPES)), np.float32)
    if robot.any():
        weights = model.weights_for(requests["site"][0].as_py())
        order = np.flatnonzero(robot)[np.argsort(visitor[robot], kind="stable")]
        opens = np.append(True, (np.diff(visitor[order]) != 0) | (np.diff(seconds[order]) > gap_seconds))
        chances[order] = probabilities(weights, windows_of(types[order], opens)[1], opens)
    expected = np.zeros(len(types))
    expected[robot] = lfilter([_MEMORY], [1, _MEMORY - 1], chances[robot], axis=0)[np.arange(robot.sum()), types[robot]]

    key, size = distinct_rows(requests.select(["host", "path", "query"]))[1], np.asarray(requests["bytes"].fill_null(0))
    cacheable = holds(requests["method"], pc.equal, "GET") & flags(pc.equal(requests["status"], 200)) & (size > 0)
    later, history = cacheable & (seconds > after), cacheable & (seconds <= after) & robot
    columns = (column[later].tolist() for column in (key, size, robot, expected, chances.argmax(axis=1)))
    people = holds(requests["verdict"], pc.equal, HUMAN)
    return Trace(list(map(Request, *columns)), people[later], _favourites(key[history], size[history], types[history]))


def replay(trace: Trace) -> dict[str, Any]:
    """A row for each policy and size, and the policy that is recommended. Every cache starts empty."""
    sizes = np.array([request.size for request in trace.requests], np.int64)
    footprint, rows = sum({request.key: request.size for request in trace.requests}.values()), []
    for share in SIZES if len(sizes) else ():
        for name, policy in policies(int(share * footprint), trace.favourites).items():
            hits = np.array(list(map(policy.serve, trace.requests)))
            rows.append(
                {
                    "policy": name,
                    "size_share": share,
                    "size_bytes": int(share * footprint),
                    "hit_ratio": float(hits.mean()),
                    "byte_hit_ratio": float(sizes[hits].sum() / sizes.sum()),
                    "people_hit_ratio": float(hits[trace.by_people].mean()) if trace.by_people.any() else None,
                    "origin_bytes": int(sizes[~hits].sum()) + policy.prefetched,
                }
            )
    return {"requests": len(sizes), "recommended": _recommended(rows), "results": rows}


def _known_robots(requests: pa.Table, visitor: Ints) -> Bools:
    """The requests that a cache could know to be a robot's: by a listed agent, or after a request for /robots.txt.

    Verdicts by behaviour are not used, because they depend on later requests.
    """
    rows, (_, codes) = np.arange(len(visitor)), np.unique(visitor, return_inverse=True)
    asked, asking = np.full(len(visitor), len(visitor)), holds(requests["path"], pc.equal, ROBOTS_TXT)
    np.minimum.at(asked, codes[asking], rows[asking])
    return holds(requests["basis"], pc.equal, DECLARED) | (rows >= asked[codes])


def _favourites(keys: Ints, sizes: Ints, types: Ints) -> dict[int, list[tuple[int, int]]]:
    _, latest, counts = np.unique(keys[::-1], return_index=True, return_counts=True)
    found: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for row in len(keys) - 1 - latest[np.lexsort((latest, -counts))]:
        if len(of_type := found[int(types[row])]) < _FAVOURITES:
            of_type.append((int(keys[row]), int(sizes[row])))
    return dict(found)


def _recommended(rows: list[dict[str, Any]]) -> str | None:
    """The best hit ratio over the sizes, among the policies that load the origin at most 1% more than LRU does."""

    def mean(policy: str, name: str) -> float:
        return fmean(row[name] for row in rows if row["policy"] == policy)

    names = dict.fromkeys(row["policy"] for row in rows)
    frugal = [name for name in names if mean(name, "origin_bytes") <= 1.01 * mean("lru", "origin_bytes")]
    return max(frugal, key=lambda name: mean(name, "hit_ratio"), default=None)
