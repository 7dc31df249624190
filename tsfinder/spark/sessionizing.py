"""Building sessions from requests, with one shuffle of the requests."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from tsfinder.background import in_background
from tsfinder.columns import decoded, holds
from tsfinder.config import Settings
from tsfinder.labels.describing import Describer
from tsfinder.labels.labeller import Labeller
from tsfinder.labels.robots import Askers
from tsfinder.resources import ROBOTS_TXT
from tsfinder.schemas import REQUESTS, SESSIONS
from tsfinder.sessions import hosts
from tsfinder.sessions.table import REQUEST_COLUMNS, with_visitor
from tsfinder.sessions.windows import Window, Windows, whole_days
from tsfinder.spark.parts import Buckets, Parts, applied, has_rows, packed, site_of
from tsfinder.spark.predicates import Period, during
from tsfinder.spark.tables import Tables


def described_sessions(
    tables: Tables, windows: Windows, settings: Settings, labeller: Labeller
) -> tuple["RDD[bytes]", Windows]:
    """Every session that meets a window, as parcels of DESCRIBED_SESSION rows; and the days that they look back on.

    A session that reaches out of a window is found among the stored ones, since nothing outside has changed.
    """
    session = in_background(lambda: tables.spark)
    straddling = _straddling(tables, windows)
    spans = {
        site: [Window(pc.min(own["start"]).as_py(), pc.max(own["end"]).as_py())] for site, own in straddling.items()
    }
    reach = whole_days({site: [*own, *spans.get(site, ())] for site, own in windows.items()})
    past = whole_days(reach, settings.sessions.history_days)
    totals, votes = _overview(tables, windows, reach, settings)
    askers = _askers(tables, past, settings)
    describers = tables.context.broadcast(
        {
            site: Describer(
                settings.of_site(site).sessions, labeller, hosts.hosts_by_day(votes[site]), askers.get(site)
            )
            for site in windows
        }
    )

    def describe(bucket: pa.Table) -> bytes:
        return packed(Period(windows).inside(describers.value[site_of(bucket)].describe(bucket)))

    requests = _requests(tables, windows, reach, straddling, settings)
    buckets = Buckets.sized(totals, tables.parallelism)
    return applied(session.result(), requests, lambda part: np.asarray(part["visitor"]), buckets, describe), past


def _straddling(tables: Tables, windows: Windows) -> dict[str, pa.Table]:
    edges = {site: [Window(edge, edge) for w in own for edge in (w.start, w.end)] for site, own in windows.items()}
    found = defaultdict(list)
    for part in tables.scan(SESSIONS, ["visitor", "client_ip"], Period(edges)).map(decoded).collect():
        found[site_of(part)].append(part)
    return {site: pa.concat_tables(parts) for site, parts in found.items()}


def _overview(
    tables: Tables, windows: Windows, reach: Windows, settings: Settings
) -> tuple[dict[str, int], dict[str, hosts.Votes]]:
    """How many requests each site has in its windows, and what their referrers say of its hosts."""

    def summarise(part: pa.Table) -> tuple[str, int, hosts.Votes]:
        return (
            site_of(part),
            int(during(windows).holds(part).sum()),
            hosts.count_votes(part, settings.sessions.all_extensions),
        )

    totals, votes = dict.fromkeys(windows, 0), {site: hosts.Votes() for site in windows}
    for site, count, own in tables.scan(REQUESTS, hosts.COLUMNS, during(reach)).map(summarise).collect():
        totals[site] += count
        votes[site].update(own)
    return totals, votes


def _askers(tables: Tables, past: Windows, settings: Settings) -> dict[str, Askers]:
    def asking(part: pa.Table) -> Iterator[tuple[str, pa.Table]]:
        if len(own := part.filter(holds(part["path"], pc.equal, ROBOTS_TXT))):
            yield (
                site_of(own),
                decoded(with_visitor(own, settings.sessions.visitor).select(["visitor", "client_ip", "date"])),
            )

    found = defaultdict(list)
    if settings.labels.robots_txt != "off":
        requests = tables.scan(REQUESTS, ["path", "client_ip", "user_agent", "date"], during(past))
        for site, own in requests.flatMap(asking).collect():
            found[site].append(own)
    return {site: Askers.of(own, settings.labels.robots_txt == "address") for site, own in found.items()}


def _requests(
    tables: Tables, windows: Windows, reach: Windows, straddling: dict[str, pa.Table], settings: Settings
) -> Parts:
    """Those inside the windows, and outside them those of the `straddling` sessions' visitors."""
    shared = tables.context.broadcast(straddling)

    def select(part: pa.Table) -> pa.Table:
        wanted = during(windows).holds(part)
        if (visitors := shared.value.get(site_of(part))) is not None:
            rows = np.flatnonzero(~wanted & holds(part["client_ip"], pc.is_in, pc.unique(visitors["client_ip"])))
            own = with_visitor(part.select(["client_ip", "user_agent"]).take(rows), settings.sessions.visitor)
            wanted[rows] = np.isin(own["visitor"], visitors["visitor"])
        return with_visitor(part if wanted.all() else part.filter(wanted), settings.sessions.visitor)

    return tables.scan(REQUESTS, REQUEST_COLUMNS, during(reach)).map(select).filter(has_rows)
