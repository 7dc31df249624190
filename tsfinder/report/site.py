"""All that the report knows of one site."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from tsfinder.labels.label import CRAWLER, HUMAN
from tsfinder.report import charts, groups
from tsfinder.report.actors import Actor, by_weight
from tsfinder.report.cases import Case
from tsfinder.report.changes import Changes
from tsfinder.report.overview import SESSION_KEY, Overview, Row
from tsfinder.report.signatures import Signatures
from tsfinder.report.usage import Usage
from tsfinder.rules.rule import Rule, RuleSet

_SIGNED_REQUESTS = 2_000_000
_QUIET_HOURS = 6
_ALONE: Row = {
    "kind": groups.ALONE,
    "name": "",
    "addresses": 0,
    "description": "Each was found by its own behaviour, by a request for /robots.txt or by your labels",
}


@dataclass(frozen=True)
class Quality:
    lines: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    """By reason."""
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Trust:
    version: int
    own_weights: bool
    human: float
    crawler: float
    budget: float | None
    metrics: dict[str, float]
    """This site's metrics, from the run that trained the model."""
    is_starter: bool = False


@dataclass(eq=False)
class Site:
    name: str
    loads: Sequence[Row]
    """Of all days, whatever `since` and `until` are."""
    actor_rows: Sequence[Row]
    since: date = date.min
    until: date = date.max
    rules: RuleSet | None = None
    changes: Changes | None = None
    shown: list[Actor] = field(default_factory=list)
    """The actors that get details."""
    overview: Overview = field(default_factory=Overview)
    signatures: Signatures = field(default_factory=Signatures)
    cases: dict[str, Case] = field(default_factory=dict)
    """By session id."""
    quality: Quality = field(default_factory=Quality)
    trust: Trust | None = None
    prefetch: dict[str, Any] | None = None
    """Its part of the request-type predictor's figures."""

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.loads).between(self.since, self.until)

    @property
    def days(self) -> list[date]:
        """Those with requests. What follows needs at least one."""
        return self.usage.days

    @cached_property
    def latest(self) -> Usage:
        return self.usage.between(self.days[-1], self.days[-1])

    @property
    def has_later_days(self) -> bool:
        return any(row["date"] > self.until for row in self.loads)

    @property
    def log_ends(self) -> str:
        """The hour before which the latest day's log ends. Empty if it covers the day."""
        return f"{self.changes.hours:02}:00" if self.changes and self.changes.hours < 24 else ""

    @cached_property
    def actors(self) -> list[Actor]:
        """Those with requests in the report's days, the heaviest first."""
        described, of_day = {row["actor"]: row for row in self.actor_rows} | {CRAWLER: _ALONE}, self.latest.by_owner()
        moved = {each.actor: each for each in self.changes.actors} if self.changes else {}
        return by_weight(
            Actor(
                key,
                row["kind"],
                row["name"],
                row["addresses"],
                row["description"],
                usage,
                of_day[key].load,
                moved.get(key),
            )
            for key, usage in self.usage.by_owner().items()
            if (row := described.get(key))
        )

    @cached_property
    def readers(self) -> Usage:
        return self.usage.by_owner()[HUMAN]

    @cached_property
    def quiet_hours(self) -> list[int]:
        """The run of UTC hours in which readers ask least."""
        runs = ([(start + hour) % 24 for hour in range(_QUIET_HOURS)] for start in range(24))
        return min(runs, key=lambda run: sum(self.readers.hours[hour] for hour in run))

    @cached_property
    def signed_since(self) -> date:
        """Signatures need every request, so they cover only the latest days that hold _SIGNED_REQUESTS."""
        daily, requests = self.usage.sums(lambda row: row["date"]), 0
        for day in reversed(self.days):
            if (requests := requests + daily[day]) >= _SIGNED_REQUESTS:
                return day
        return self.days[0]

    @property
    def reader(self) -> Row | None:
        """A person's session of about a dozen requests, to compare with the crawlers' sessions."""
        return min(self.overview.people, key=lambda row: (abs(row["requests"] - 12), row["session_id"]), default=None)

    @property
    def examples(self) -> list[Row]:
        """The sessions that are drawn."""
        of_actors = (self.overview.examples.get(actor.id) for actor in self.shown if not actor.is_declared)
        return [*filter(None, [*of_actors, self.reader])]

    def rules_for(self, actor: Actor) -> list[Rule]:
        """The one that stops most of it first."""
        rules = (rule for rule in (self.rules.rules if self.rules else ()) if actor.id in rule.actors)
        return sorted(rules, key=lambda rule: -rule.actors[actor.id])

    @cached_property
    def categories(self) -> dict[str, str]:
        """Each declared actor's commonest."""
        tags = self.overview.tags
        return dict(sorted(tags, key=lambda pair: (tags[pair], pair)))

    def group_of(self, row: Row) -> str:
        return groups.group_of(row, self.categories)

    def by_group(self, usage: Usage, measure: str = "requests") -> Counter[str]:
        return usage.sums(self.group_of, measure)

    def week(self, verdict: str) -> list[int]:
        """Requests in each hour of the week, from Monday at 00:00 UTC."""
        hours = [0] * (7 * 24)
        for row in (row for row in self.usage.rows if row["verdict"] == verdict):
            for hour, requests in enumerate(row["by_hour"], 24 * row["date"].weekday()):
                hours[hour] += requests
        return hours

    def daily_bars(self, usage: Usage, measure: str = "requests") -> list[charts.Bar]:
        counts = usage.sums(lambda row: (row["date"], self.group_of(row)), measure)
        return charts.daily_bars(counts, self.days[0], self.days[-1])

    def session_bars(self) -> list[charts.Bar]:
        counts = Counter[tuple[date, str]]()
        for key, sessions in self.overview.sessions.items():
            row = dict(zip(SESSION_KEY, key, strict=True))
            counts[row["date"], self.group_of(row)] += sessions
        return charts.daily_bars(counts, self.days[0], self.days[-1])

    def timeline(self, actor: Actor) -> list[charts.Bar]:
        """By hour if the report's hours are few enough, and else by day."""
        if 24 * ((self.days[-1] - self.days[0]).days + 1) <= charts.MOST_BARS:
            return charts.hourly_bars(actor.usage.rows, self.group_of, self.days[0], self.days[-1])
        return self.daily_bars(actor.usage)
