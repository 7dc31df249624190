"""Fetching the requests and features of a few sessions, and working out their reasons."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import decoded, flags, holds
from tsfinder.config import Settings
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.model.stored import Model
from tsfinder.report.cases import SHOWN_REQUESTS, Case, Step, steps_of
from tsfinder.report.overview import Row
from tsfinder.schemas import FEATURES, REQUESTS
from tsfinder.sessions import hosts
from tsfinder.sessions.table import with_visitor
from tsfinder.sessions.windows import DAY, Window, Windows, merged, whole_days
from tsfinder.spark.parts import site_of
from tsfinder.spark.predicates import during, starting
from tsfinder.spark.tables import Tables
from tsfinder.verdicts.decision import BEHAVIOUR
from tsfinder.verdicts.reasons import Reason, deciding_rule, score_reasons

_REQUEST_COLUMNS = (*hosts.COLUMNS, "source", "offset", "client_ip", "user_agent", "method", "query", "host")
_ORDER = [(name, "ascending") for name in ("ts", "source", "offset")]


def cases(
    tables: Tables, sessions: Sequence[Row], people: Sequence[Row], models: Mapping[int, Model], settings: Settings
) -> dict[str, Case]:
    """By session id. `sessions` and `people` are rows of the verdicts table, and `models` those that scored them."""
    steps, features = _steps(tables, sessions, settings), _features(tables, [*sessions, *people])
    typical = defaultdict(list)
    for person in people:
        typical[person["site"]].append(features[person["session_id"]])
    work = [
        (row["session_id"], features[row["session_id"]], row["model_version"], row["site"])
        for row in sessions
        if row["basis"] == BEHAVIOUR and row["model_version"] in models and typical[row["site"]]
    ]
    others = {site: pa.concat_tables(own).combine_chunks() for site, own in typical.items() if own}

    def reason(job: tuple[str, pa.Table, int, str]) -> tuple[str, list[Reason]]:
        session_id, own, version, site = job
        return session_id, score_reasons(own, others[site], models[version], site)

    reasons = dict(tables.context.parallelize(work, 1).map(reason).collect()) if work else {}
    return {
        (key := row["session_id"]): Case(
            row,
            steps.get(key, []),
            deciding_rule(row, features.get(key), models.get(row["model_version"])),
            reasons.get(key, []),
        )
        for row in sessions
    }


def _starts(sessions: Iterable[Row]) -> Windows:
    windows = defaultdict(list)
    for row in sessions:
        windows[row["site"]].append(Window(row["start"], row["start"]))
    return {site: merged(own) for site, own in windows.items()}


def _features(tables: Tables, sessions: Sequence[Row]) -> dict[str, pa.Table]:
    wanted = pa.array([row["session_id"] for row in sessions], pa.string())

    def pick(part: pa.Table) -> Iterator[tuple[str, pa.Table]]:
        rows = np.flatnonzero(flags(pc.is_in(part["session_id"], wanted)))
        return ((part["session_id"][row].as_py(), decoded(part.take([row]))) for row in rows)

    parts = tables.scan(
        FEATURES, ["session_id", *FEATURE_NAMES, "gaps", "steps"], starting(whole_days(_starts(sessions)))
    )
    return dict(parts.flatMap(pick).collect())


def _steps(tables: Tables, sessions: Sequence[Row], settings: Settings) -> dict[str, list[Step]]:
    """The whole of their first days is read, because a day's referrers say which hosts are the site's own."""

    def pick(part: pa.Table) -> tuple[str, hosts.Votes, dict[str, pa.Table]]:
        own = [row for row in sessions if row["site"] == site_of(part)]
        addresses = pa.array([row["client_ip"] for row in own], pa.string())
        theirs = with_visitor(part.filter(holds(part["client_ip"], pc.is_in, addresses)), settings.sessions.visitor)
        found = {}
        for row in own:
            inside = (pc.field("ts") >= row["start"]) & (pc.field("ts") <= row["end"])
            requests = theirs.filter(inside & (pc.field("visitor") == row["visitor"]))
            found[row["session_id"]] = decoded(requests.take(pc.sort_indices(requests, _ORDER)[:SHOWN_REQUESTS]))
        return site_of(part), hosts.count_votes(part, settings.sessions.all_extensions), found

    days = defaultdict(list)
    for row in sessions:
        days[row["site"]].append(Window(row["start"], min(row["end"], row["start"] + DAY)))
    votes: dict[str, hosts.Votes] = defaultdict(hosts.Votes)
    pieces: dict[Any, list[pa.Table]] = defaultdict(list)
    for site, own, found in tables.scan(REQUESTS, _REQUEST_COLUMNS, during(whole_days(days))).map(pick).collect():
        votes[site].update(own)
        for key, requests in found.items():
            pieces[site, key] += [requests] if len(requests) else []
    known = {
        site: hosts.own_on(settings.of_site(site).sessions.hosts, hosts.hosts_by_day(own))
        for site, own in votes.items()
    }
    return {key: steps_of(pa.concat_tables(own), known[site]) for (site, key), own in pieces.items() if own}
