"""Totals and examples from a site's verdicts. Overviews of disjoint sets of addresses can be added together."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import decoded
from tsfinder.labels.label import CAMPAIGN, HUMAN
from tsfinder.report import groups

Row = dict[str, Any]

MEASURES = ("requests", "bytes", "sessions")
HEAVIEST = 6
PEOPLE = 64
"""How many sessions are kept as the sample of a site's people."""

_MOST_AGENTS = 10_000


@dataclass
class Campaign:
    name: str
    addresses: int
    agents: set[str | None]
    requests: int
    daily_sessions: Counter[date]
    example: Row
    """Its session with the most requests."""


@dataclass
class Visitor:
    sessions: int
    requests: int
    bytes: int
    days: tuple[date, date]
    example: Row


@dataclass
class Overview:
    daily: dict[str, Counter[tuple[date, str]]] = field(default_factory=lambda: {name: Counter() for name in MEASURES})
    """For each measure, by day and group."""
    campaigns: dict[str, Campaign] = field(default_factory=dict)
    heaviest: list[Visitor] = field(default_factory=list)
    """Undeclared crawlers outside campaigns."""
    people: list[Row] = field(default_factory=list)

    @classmethod
    def of(cls, verdicts: pa.Table) -> Self:
        """From all the verdicts of some addresses."""
        group = groups.groups_of(verdicts)
        verdicts = decoded(verdicts).append_column("group", pa.array(group))
        overview, keys = cls(), ["date", "group"]
        for row in verdicts.group_by(keys).aggregate(_TOTALS).to_pylist():
            for measure, column in zip(MEASURES, ("requests_sum", "bytes_sum", "count_all"), strict=True):
                overview.daily[measure][row["date"], groups.NAMES[row["group"]]] = row[column]
        overview.campaigns = _campaigns(verdicts.filter(groups.among(group, (CAMPAIGN,))))
        overview.heaviest = _heaviest(verdicts.filter(groups.among(group, ("undeclared",))))
        overview.people = latest_people(verdicts)
        return overview

    def __iadd__(self, other: "Overview") -> Self:
        for measure, counts in other.daily.items():
            self.daily[measure].update(counts)
        for name, new in other.campaigns.items():
            if (campaign := self.campaigns.setdefault(name, new)) is not new:
                campaign.addresses += new.addresses
                campaign.requests += new.requests
                campaign.agents |= new.agents
                campaign.daily_sessions += new.daily_sessions
                campaign.example = max(campaign.example, new.example, key=_weight)
        visitors = [*self.heaviest, *other.heaviest]
        both = sorted(visitors, key=lambda visitor: (-visitor.requests, visitor.example["visitor"]))
        self.heaviest, self.people = both[:HEAVIEST], latest([*self.people, *other.people])
        return self

    def total(self, measure: str) -> Counter[str]:
        """By group."""
        totals = Counter[str]()
        for (_, group), count in self.daily[measure].items():
            totals[group] += count
        return totals

    @property
    def days(self) -> list[date]:
        return sorted({day for day, _ in self.daily["sessions"]})

    @property
    def largest_campaigns(self) -> list[Campaign]:
        return sorted(self.campaigns.values(), key=lambda campaign: (-campaign.addresses, campaign.name))[:HEAVIEST]


_TOTALS = [("requests", "sum"), ("bytes", "sum"), ([], "count_all")]


def latest_people(verdicts: pa.Table) -> list[Row]:
    """The latest sessions whose verdict is `human` on the basis of behaviour."""
    people = verdicts.filter((pc.field("verdict") == HUMAN) & (pc.field("basis") == "behaviour"))
    return _top(people, ["start", "session_id"], PEOPLE)


def latest(people: list[Row]) -> list[Row]:
    return sorted(people, key=lambda row: (row["start"], row["session_id"]), reverse=True)[:PEOPLE]


def _weight(session: Row) -> tuple[int, str]:
    return session["requests"], session["session_id"]


def _top(rows: pa.Table, keys: list[str], count: int) -> list[Row]:
    return rows.take(pc.sort_indices(rows, [(key, "descending") for key in keys])[:count]).to_pylist()


def _campaigns(members: pa.Table) -> dict[str, Campaign]:
    members = members.sort_by([("requests", "descending"), ("session_id", "descending")])
    members = members.append_column("row", pa.array(range(len(members)), pa.int64()))
    sums = [("client_ip", "count_distinct"), ("user_agent", "distinct"), ("requests", "sum"), ("row", "min")]
    found = {
        row["campaign"]: Campaign(
            row["campaign"],
            row["client_ip_count_distinct"],
            set(row["user_agent_distinct"][:_MOST_AGENTS]),
            row["requests_sum"],
            Counter(),
            members.slice(row["row_min"], 1).to_pylist()[0],
        )
        for row in members.group_by("campaign").aggregate(sums).to_pylist()
    }
    for row in members.group_by(["campaign", "date"]).aggregate([([], "count_all")]).to_pylist():
        found[row["campaign"]].daily_sessions[row["date"]] = row["count_all"]
    return found


def _heaviest(undeclared: pa.Table) -> list[Visitor]:
    visitors = undeclared.group_by("visitor").aggregate([*_TOTALS, ("date", "min"), ("date", "max")])
    return [
        Visitor(
            row["count_all"],
            row["requests_sum"],
            row["bytes_sum"],
            (row["date_min"], row["date_max"]),
            _top(undeclared.filter(pc.field("visitor") == row["visitor"]), ["requests", "session_id"], 1)[0],
        )
        for row in visitors.sort_by([("requests_sum", "descending"), ("visitor", "ascending")])[:HEAVIEST].to_pylist()
    ]
