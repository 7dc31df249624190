import random
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from tests.driving import MONDAY
from tsfinder.prefetch.caches import Request, policies
from tsfinder.prefetch.predictor import TypeModel
from tsfinder.prefetch.replay import Trace, replay, trace_of
from tsfinder.prefetch.training import initial_weights
from tsfinder.resources import EXTENSIONS


def person(key, size=1):
    return Request(key, size, False, 0, 0)


def robot(key, expected=0.0, next_type=0):
    return Request(key, 1, True, expected, next_type)


def hits(name, capacity, requests, favourites=None):
    return list(map(policies(capacity, favourites or {})[name].serve, requests))


def plain_lru(capacity, requests):
    held = []
    for key, size, *_ in requests:
        found = [entry for entry in held if entry[0] == key]
        yield bool(found)
        if found or size <= capacity:
            held = [entry for entry in held if entry[0] != key] + (found or [(key, size)])
        while sum(size for _, size in held) > capacity:
            held.pop(0)


@pytest.mark.parametrize("capacity", [0, 40, 300, 3000])
def test_lru_equals_an_independent_implementation(capacity):
    chance = random.Random(capacity)
    requests = [person(int(chance.paretovariate(0.4)) % 300, chance.randint(1, 60)) for _ in range(3000)]
    assert hits("lru", capacity, requests) == list(plain_lru(capacity, requests))


@pytest.mark.parametrize("name", ["lfu", "s3_fifo", "no_robots", "separate", "type_admission"])
def test_a_robots_scan_flushes_lru_and_not_these(name):
    favourites = [person(key) for key in range(5)]
    requests = [*favourites * 3, *map(robot, range(100, 200)), *favourites]
    assert (sum(hits("lru", 10, requests)[-5:]), sum(hits(name, 10, requests)[-5:])) == (0, 5)


def test_types_guide_admission_and_prefetching():
    assert [hits("type_admission", 5, [robot(1, own)] * 2)[1] for own in (0.5, 0.01)] == [True, False]
    trace = Trace(
        [robot(1, next_type=2), person(7, 100), *(person(key, 1000) for key in range(10, 20))],
        np.ones(12, bool),
        {2: [(7, 100)]},
    )
    rows = {row["policy"]: row for row in replay(trace)["results"] if row["size_share"] == 0.2}
    assert (rows["lru"]["hit_ratio"], rows["type_prefetch"]["hit_ratio"]) == (0, 1 / 12)
    assert rows["type_prefetch"]["origin_bytes"] == rows["lru"]["origin_bytes"] == 10_101


def test_no_policy_sees_the_future():
    """Neither later requests nor verdicts by behaviour change what a policy is shown."""
    chance, model = random.Random(0), TypeModel(dict(EXTENSIONS), initial_weights(8, 0), {})
    paths = [f"/{n}.{extension}" for n in range(9) for extension in ("html", "png", "css")] + ["/robots.txt"]
    rows = [
        {
            "site": "a",
            "source": 0,
            "offset": n,
            "ts": MONDAY + timedelta(seconds=n),
            "visitor": visitor,
            "host": "a",
            "query": "",
        }
        | {"method": "GET", "path": chance.choice(paths), "status": 200, "bytes": chance.randint(1, 99)}
        | {"verdict": "crawler", "basis": "declared" if visitor < 5 else "behaviour"}
        for n in range(600)
        for visitor in [chance.randrange(30)]
    ]
    other_verdicts = [
        row if row["basis"] == "declared" else row | {"verdict": "human", "basis": "campaign"} for row in rows
    ]

    whole, early = (
        trace_of(pa.Table.from_pylist(own), MONDAY.timestamp() + 199, model, 1800)
        for own in (rows, other_verdicts[:300])
    )

    assert np.array(early.requests) == pytest.approx(np.array(whole.requests[:100]), abs=1e-6)
    assert early.favourites == whole.favourites != {}
    assert {request.robot for request in early.requests} == {True, False}
