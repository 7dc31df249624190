"""The requests that a site's rules are mined from and measured on."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.actors import kinds
from tsfinder.columns import Bools, Floats, Ints, factorised, holds, with_columns
from tsfinder.labels.label import CRAWLER, HUMAN
from tsfinder.rules import matching
from tsfinder.rules.matching import Matcher
from tsfinder.rules.rule import Load

TARGETS = (*kinds.BY_GROUP_TEST, kinds.CAMPAIGN)
"""The kinds of actor that get rules. A `tool` is too often the site's own."""

SCRAPER, READER, WANTED = ROLES = "scraper", "reader", "wanted"

REQUEST_COLUMNS = (*matching.COLUMNS.values(), "date", "bytes", "agent_logged", "referrer_logged")
VERDICT_COLUMNS = ("actor", "verdict", "basis", "score", "group_score")

MOST_DAYS = 56
MOST_ROWS = {SCRAPER: 200_000, READER: 300_000, WANTED: 50_000}
"""One task holds them."""

_BUSY_SHARE = 0.05
"""Of the upper quartile of the days' requests, scrapers' aside."""

FEWEST_READERS = 20
"""A share of fewer is no measurement."""


@dataclass(frozen=True)
class Plan:
    first_day: date
    last_busy_day: date
    """Days are counted back from it. Later ones have only just begun, or have a few stray lines."""
    rates: dict[str, float]
    """The share of each role's rows to keep."""


def plan(loads: Sequence[Mapping[str, Any]], day: date, recent_days: int) -> Plan:
    """From a site's rows of the loads table. It goes back past the recent days only until it has enough readers."""
    by_day = defaultdict[date, Counter[str | None]](Counter)
    for row in (row for row in loads if row["date"] <= day):
        by_day[row["date"]][_role(row)] += row["requests"]
    ordinary = {each: counts.total() - counts[SCRAPER] for each, counts in by_day.items()}
    enough = _BUSY_SHARE * np.quantile([*ordinary.values()] or [0], 0.75)
    first_day = last = max((each for each, requests in ordinary.items() if requests >= enough), default=day)
    sums = Counter[str | None]()
    for each in sorted(by_day, reverse=True):
        is_old = (age := (last - each).days) > recent_days
        has_enough = (last - first_day).days > recent_days and sums[READER] > MOST_ROWS[READER]
        if has_enough or age >= MOST_DAYS + recent_days:
            break
        first_day = each
        sums.update({role: count for role, count in by_day[each].items() if role != SCRAPER or not is_old})
    return Plan(first_day, last, {role: most / max(sums[role], most) for role, most in MOST_ROWS.items()})


def _role(load: Mapping[str, Any]) -> str | None:
    if (load["actor"] or "").startswith(TARGETS):
        return SCRAPER
    return WANTED if load["basis"] == kinds.WANTED else None if load["verdict"] == CRAWLER else READER


@dataclass(frozen=True)
class Sample:
    """Rows have those columns, `ts`, `visitor`, `role`, and `weight`: the requests that the row stands for."""

    rows: pa.Table

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, kept: Bools) -> Self:
        return type(self)(self.rows.filter(kept))

    def of_role(self, role: str) -> Self:
        return self.where(holds(self.rows["role"], pc.equal, role))

    def readers(self) -> Self:
        """An uncertain one weighs its chance of being a person. A visitor who mostly scrapes is none."""
        weights, roles = np.asarray(self.rows["weight"]), self.rows["role"]
        reads, scrapes = (holds(roles, pc.equal, role) for role in (READER, SCRAPER))
        balance = np.bincount(self.visitor, weights * reads - weights * scrapes)
        doubt = pc.max_element_wise(pc.fill_null(self.rows["score"], 0.5), self.rows["group_score"])
        chance = np.where(holds(self.rows["verdict"], pc.equal, HUMAN), 1, 1 - np.asarray(doubt))
        weighed = with_columns(self.rows, {"weight": pa.array(weights * chance)})
        return type(self)(weighed).where(reads & (balance[self.visitor] >= 0) & (chance > 0))

    def on(self, days: list[date]) -> Self:
        return self.where(holds(self.rows["date"], pc.is_in, pa.array(days, pa.date32())))

    @cached_property
    def matcher(self) -> Matcher:
        """The server sees the agent that the log lacks, and it may be a browser's."""
        agents = pc.if_else(self.rows["agent_logged"], self.rows["user_agent"], "Mozilla/")
        return Matcher(with_columns(self.rows, {"user_agent": agents}))

    @cached_property
    def days(self) -> list[date]:
        return sorted(pc.unique(self.rows["date"]).to_pylist())

    @cached_property
    def costs(self) -> Floats:
        """Of each row, in average requests. Half goes by server time where it is known, else by bytes.

        The other half keeps a rule alive while the server turns its requests away at no cost.
        """
        spent = self._seconds if np.nansum(self._seconds) else np.asarray(pc.fill_null(self.rows["bytes"], 0))
        relative = np.nan_to_num(spent / np.nanmean(spent), nan=1) if spent.any() else 1
        return np.asarray(self.rows["weight"]) * (1 + relative) / 2

    def load(self, chosen: Bools) -> Load:
        if not chosen.any():
            return Load()
        weights, rows = np.asarray(self.rows["weight"])[chosen], self.rows.select(["ts", "bytes"]).filter(chosen)
        minutes, codes = factorised(pc.floor_temporal(rows["ts"], unit="minute"))
        by_minute, seconds = np.bincount(codes, weights), self._seconds[chosen]
        return Load(
            requests=round(weights.sum()),
            bytes=round(weights @ np.asarray(pc.fill_null(rows["bytes"], 0))),
            server_seconds=None if np.isnan(seconds).all() else float(np.nansum(weights * seconds)),
            peak_minute=minutes[int(by_minute.argmax())].as_py(),
            peak_requests=round(by_minute.max()),
        )

    def share_of_cost(self, chosen: Bools) -> float:
        return float(self.costs[chosen].sum() / self.costs.sum()) if chosen.any() else 0.0

    @cached_property
    def visitor(self) -> Ints:
        """Numbered from 0."""
        return factorised(self.rows["visitor"])[1]

    @cached_property
    def people(self) -> Floats:
        """For each visitor, the readers that it stands for."""
        most = np.zeros(self.visitor.max(initial=-1) + 1)
        np.maximum.at(most, self.visitor, np.asarray(self.rows["weight"]))
        return most

    def share_of_people(self, chosen: Bools, fewest: int = FEWEST_READERS) -> float | None:
        """Those with a chosen request."""
        if len(self.people) < fewest:
            return None
        return float(self.people[np.unique(self.visitor[chosen])].sum() / self.people.sum())

    @cached_property
    def _seconds(self) -> Floats:
        return np.asarray(self.rows["response_seconds"], np.float64)
