"""Fetching the requests and features of a few sessions, and working out their reasons."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import flags, holds
from tsfinder.config import Settings
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.model.stored import Model
from tsfinder.report.cases import SHOWN_REQUESTS, Case, Step, steps_of
from tsfinder.report.overview import Row
from tsfinder.schemas import FEATURES, REQUESTS
from tsfinder.sessions import hosts
from tsfinder.sessions.table import with_visitor
from tsfinder.sessions.windows import DAY, Window, Windows, merged, whole_days
from tsfinder.storage.parts import site_of
from tsfinder.storage.periods import during, starting
from tsfinder.storage.reader import Reader, totals
from tsfinder.verdicts.decision import BEHAVIOUR
from tsfinder.verdicts.reasons import deciding_rule, score_reasons

_REQUEST_COLUMNS = (*hosts.COLUMNS, "source", "offset", "client_ip", "user_agent", "method", "query", "host")
_ORDER = [(name, "ascending") for name in ("ts", "source", "offset")]


def cases(
    reader: Reader, sessions: Sequence[Row], people: Sequence[Row], models: Mapping[int, Model], settings: Settings
) -> dict[str, Case]:
    """By session id. `sessions` and `people` are rows of the verdicts table, and `models` those that scored them."""
    steps, features = _steps(reader, sessions, settings), _features(reader, [*sessions, *people])
    typical = defaultdict(list)
    for person in people:
        typical[person["site"]].append(features[person["session_id"]])
    others = {site: pa.concat_tables(rows).combine_chunks() for site, rows in typical.items()}
    reasons = {
        (key := row["session_id"]): score_reasons(features[key], others[row["site"]], model, row["site"])
        for row in sessions
        if row["basis"] == BEHAVIOUR and (model := models.get(row["model_version"])) and row["site"] in others
    }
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
    return {site: merged(starts) for site, starts in windows.items()}


def _features(reader: Reader, sessions: Sequence[Row]) -> dict[str, pa.Table]:
    wanted = pa.array([row["session_id"] for row in sessions], pa.string())

    def pick(part: pa.Table) -> list[pa.Table]:
        return [part.take([row]) for row in np.flatnonzero(flags(pc.is_in(part["session_id"], wanted)))]

    columns = ["session_id", *FEATURE_NAMES, "gaps", "steps"]
    found = totals(reader.summaries(FEATURES, columns, pick, starting(whole_days(_starts(sessions)))), list)
    return {row["session_id"][0].as_py(): row for rows in found.values() for row in rows}


def _steps(reader: Reader, sessions: Sequence[Row], settings: Settings) -> dict[str, list[Step]]:
    """The whole of their first days is read, because a day's referrers say which hosts are the site's own."""

    def pick(part: pa.Table) -> tuple[hosts.Votes, dict[str, pa.Table]]:
        here = [row for row in sessions if row["site"] == site_of(part)]
        addresses = pa.array([row["client_ip"] for row in here], pa.string())
        theirs = with_visitor(part.filter(holds(part["client_ip"], pc.is_in, addresses)), settings.sessions.visitor)
        found = {}
        for row in here:
            inside = (pc.field("ts") >= row["start"]) & (pc.field("ts") <= row["end"])
            requests = theirs.filter(inside & (pc.field("visitor") == row["visitor"]))
            found[row["session_id"]] = requests.take(pc.sort_indices(requests, _ORDER)[:SHOWN_REQUESTS])
        return hosts.count_votes(part, settings.sessions.all_extensions), found

    days, steps = defaultdict(list), {}
    for row in sessions:
        days[row["site"]].append(Window(row["start"], min(row["end"], row["start"] + DAY)))
    for site, parts in reader.summaries(REQUESTS, _REQUEST_COLUMNS, pick, during(whole_days(days))).items():
        votes = sum((votes for votes, _ in parts), hosts.Votes())
        hosts_on = hosts.own_on(settings.of_site(site).sessions.hosts, hosts.hosts_by_day(votes))
        for key in parts[0][1]:
            if len(requests := pa.concat_tables(found[key] for _, found in parts)):
                steps[key] = steps_of(requests, hosts_on)
    return steps
