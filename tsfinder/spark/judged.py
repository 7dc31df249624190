"""Requests with their sessions' verdicts, and rows in the order of time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tsfinder.columns import decoded, with_columns
from tsfinder.schemas import REQUESTS, VERDICTS
from tsfinder.sessions.splitting import find_sessions
from tsfinder.sessions.table import with_visitor
from tsfinder.sessions.windows import Windows
from tsfinder.spark.parts import Buckets, Parts, has_rows, packed, paired, shuffled, site_of, unpacked
from tsfinder.spark.predicates import Period, during
from tsfinder.spark.tables import Tables
from tsfinder.spark.timelines import seconds_of, timelines


def judged_requests(
    tables: Tables, windows: Windows, told_apart_by: str, columns: Sequence[str], of_verdict: Sequence[str]
) -> Parts:
    """`columns` of the requests, and `of_verdict` of their sessions' verdicts."""
    kept = list(dict.fromkeys(["site", "ts", "visitor", *columns]))
    requests = tables.scan(REQUESTS, ["client_ip", "user_agent", *columns], during(windows))
    requests = requests.map(lambda part: with_visitor(part, told_apart_by).select(kept))

    def join(pair: tuple[pa.Table, pa.Table | None]) -> Iterator[pa.Table]:
        own, verdicts = pair
        if verdicts is not None:
            rows = find_sessions(own, verdicts)
            found = verdicts.select(of_verdict).take(rows[rows >= 0])
            yield with_columns(own.filter(rows >= 0), {name: found[name] for name in of_verdict})

    verdicts = tables.scan(VERDICTS, ["visitor", *of_verdict], Period(windows))
    buckets = Buckets.sized(dict.fromkeys(windows, 0) | tables.sizes(REQUESTS, during(windows)), tables.parallelism)
    return paired(requests, verdicts, lambda part: np.asarray(part["visitor"]), buckets).flatMap(join).filter(has_rows)


def in_order(parts: Parts, times: Parts, keys: Sequence[str]) -> Iterator[pa.Table]:
    """On the driver, a bucket at a time: by site, and then by `keys`, of which the first is a time.

    `times` need only that column, and say how to cut the sites into buckets.
    """
    lines = timelines(times, keys[0])
    buckets = Buckets.sized({site: own.rows for site, own in lines.items()}, 1)
    cuts = {site: lines[site].at(np.arange(1, len(own)) / len(own)) for site, own in buckets.by_site.items()}
    ranged = shuffled([parts], lambda part: np.searchsorted(cuts[site_of(part)], seconds_of(part, keys[0])), buckets)
    ordered = ranged.map(lambda bucket: packed(bucket.sort_by([(key, "ascending") for key in keys])))
    return (decoded(unpacked(parcel)) for parcel in ordered.toLocalIterator(prefetchPartitions=True))
