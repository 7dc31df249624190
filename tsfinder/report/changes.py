"""A site's day beside the week before it. docs/rules.md defines the terms."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from statistics import fmean, median
from typing import Any, Literal

from tsfinder.actors import kinds
from tsfinder.labels.label import CRAWLER, HUMAN
from tsfinder.rules import loads
from tsfinder.rules.proposal import Proposal, Review
from tsfinder.rules.rule import Frozen, Load, Rule
from tsfinder.text import counted
from tsfinder.verdicts.decision import UNCERTAIN

WEEK = 7

NOTABLE_SHARE, NOTABLE_REQUESTS = 0.01, 20
"""An actor is mentioned if it has that share of a day's requests, and that many."""

ALARMING_SHARE = 0.1
GROWTH = 2

IMPLAUSIBLE_FACTOR, IMPLAUSIBLE_COUNT = 4, 100
"""A figure is doubted if it is that many times the week's median, or that many times less, and differs by so much."""

Row = Mapping[str, Any]


class Totals(Frozen):
    """Of a day, or rounded in the mean of some."""

    requests: int
    bytes: int
    server_seconds: float | None
    crawler_requests: int
    uncertain_requests: int
    human_requests: int
    human_sessions: int


class ActorChange(Frozen):
    actor: str
    kind: str
    change: Literal["new", "grew", "left"]
    load: Load
    """On the day."""
    requests_before: float
    """A day, in the week before."""
    description: str


class Changes(Frozen):
    date: date
    hours: int
    """The log covers the day up to the end of this many hours."""
    day: Totals
    days_before: int
    """Those of the week before that have requests."""
    week_before: Totals | None
    """In the mean of those days."""
    actors: list[ActorChange]
    rules_to_add: list[Rule]
    rules_to_retire: list[Rule]
    last_night: Review | None
    warnings: list[str]
    alerts: list[str]
    """What is worth a message. Neither these nor the warnings quote anything from the logs."""


def compare(
    site_loads: Sequence[Row], people: Mapping[date, int], actors: Iterable[Row], proposal: Proposal, budget: float
) -> Changes:
    """`people` are each day's sessions with the verdict `human`."""
    day, by_day = proposal.rules.date, defaultdict[date, list[Row]](list)
    for row in site_loads:
        by_day[row["date"]].append(row)
    is_newest, week = day >= max(by_day, default=day), [d for d in sorted(by_day) if 0 < (day - d).days <= WEEK]
    today, earlier = by_day[day], [row for each in week for row in by_day[each]]
    busy = [hour + 1 for row in today for hour, requests in enumerate(row["by_hour"]) if requests]
    hours = max(busy) if is_newest and busy else 24
    usually_done = sum(sum(row["by_hour"][:hours]) for row in earlier) / max(sum(row["requests"] for row in earlier), 1)

    totals, before = _totals(today, people.get(day, 0)), [_totals(by_day[each], people.get(each, 0)) for each in week]
    moved = _moved(today, earlier, week, {row["actor"]: row for row in actors}, usually_done) if week else []
    warnings = _doubts(totals, before, usually_done) + _overspent(proposal.review, budget)
    old = proposal.review.rules.rules if proposal.review and proposal.review.were_proposed else ()
    new = proposal.rules.rules
    return Changes(
        date=day,
        hours=hours,
        day=totals,
        days_before=len(week),
        week_before=_mean(before) if before else None,
        actors=moved,
        rules_to_add=[rule for rule in new if _gist(rule) not in map(_gist, old)],
        rules_to_retire=[rule for rule in old if rule.id not in {each.id for each in new}],
        last_night=proposal.review,
        warnings=warnings,
        alerts=[*warnings, *_alarms(moved, totals.requests)],
    )


def _gist(rule: Rule) -> tuple[object, ...]:
    """A rule counts as new if more than its exceptions have changed."""
    return rule.id, rule.action, *(condition for condition in rule.conditions if not condition.negated)


def _totals(rows: Sequence[Row], people: int) -> Totals:
    load = loads.total(rows)
    by_verdict = {
        f"{verdict}_requests": sum(row["requests"] for row in rows if row["verdict"] == verdict)
        for verdict in (CRAWLER, UNCERTAIN, HUMAN)
    }
    return Totals(
        requests=load.requests,
        bytes=load.bytes,
        server_seconds=load.server_seconds,
        human_sessions=people,
        **by_verdict,
    )


def _mean(days: Sequence[Totals]) -> Totals:
    known = {name: [v for day in days if (v := getattr(day, name)) is not None] for name in Totals.model_fields}
    return Totals.model_validate({name: round(fmean(values)) if values else None for name, values in known.items()})


def _moved(
    today: Sequence[Row], earlier: Sequence[Row], week: Sequence[date], actors: Mapping[str, Row], usually_done: float
) -> list[ActorChange]:
    """The heaviest first. An actor has left if it was notable on the day before, and should have shown by this hour."""
    now, before = _by_actor(today), _by_actor(earlier)
    yesterday = [row for row in earlier if row["date"] == week[-1]]
    changes: dict[str, Any] = {}
    for actor, load in now.items():
        if _is_notable(load.requests, today):
            usual = before.get(actor, Load()).requests / len(week)
            changes[actor] = "new" if not usual else "grew" if load.requests >= GROWTH * usual else None
    for actor, load in _by_actor(yesterday).items():
        if actor not in now and _is_notable(load.requests * usually_done, yesterday):
            changes[actor] = "left"
    ranked = sorted(changes, key=lambda a: (a in now, loads.weight(now.get(a) or before[a]), a), reverse=True)
    return [
        ActorChange(
            actor=actor,
            kind=actor.partition("-")[0],
            change=changes[actor],
            load=now.get(actor, Load()),
            requests_before=before.get(actor, Load()).requests / len(week),
            description=actors.get(actor, {}).get("description", ""),
        )
        for actor in ranked
        if changes[actor]
    ]


def _by_actor(rows: Iterable[Row]) -> dict[str, Load]:
    grouped = defaultdict[str, list[Row]](list)
    for row in rows:
        grouped[row["actor"]].append(row)
    return {actor: loads.total(of_actor) for actor, of_actor in grouped.items() if actor}


def _is_notable(requests: float, day: Sequence[Row]) -> bool:
    return requests >= NOTABLE_REQUESTS and requests >= NOTABLE_SHARE * sum(row["requests"] for row in day)


def _doubts(day: Totals, week: Sequence[Totals], usually_done: float) -> list[str]:
    def far_above(one: float, other: float) -> bool:
        return one >= max(IMPLAUSIBLE_FACTOR * other, other + IMPLAUSIBLE_COUNT)

    if not week:
        return []
    people, requests = median(each.human_sessions for each in week), median(each.requests for each in week)
    sessions = f"{day.human_sessions:,} sessions were called human, against {people:,.0f} on a usual day."
    if far_above(day.human_sessions, people):
        return [f"{sessions} Unless a page was widely shared, a scraper is passing for readers."]
    if far_above(requests * usually_done, day.requests):
        counts = f"{counted(day.requests, 'request')}, against {requests * usually_done:,.0f} usually by that hour"
        return [f"The day has {counts}. Some of its logs may be missing."]
    if far_above(people * usually_done, day.human_sessions):
        return [f"Only {sessions} Check whether a rule turns readers away, or the log's format has changed."]
    return []


def _overspent(review: Review | None, budget: float) -> list[str]:
    hit = review and review.were_proposed and review.together.readers_hit
    if not hit or hit <= 2 * budget:
        return []
    return [f"Last night's rules match {hit:.1%} of the day's readers, against a budget of {budget:.1%}. Replace them."]


def _alarms(moved: Iterable[ActorChange], requests: float) -> list[str]:
    return [
        f"{each.actor} {'is new' if each.change == 'new' else 'grew'}, "
        f"and made {each.load.requests / requests:.0%} of the day's requests."
        for each in moved
        if each.kind != kinds.WANTED and each.load.requests >= max(ALARMING_SHARE * requests, IMPLAUSIBLE_COUNT)
    ]
