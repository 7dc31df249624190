"""A site's traffic in four groups, from the daily counts of its verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from tsfinder.labels.label import CAMPAIGN, CRAWLER
from tsfinder.verdicts.decision import BEHAVIOUR

GROUPS = {"known": "Known crawlers", "undeclared": "Crawlers by behaviour", "human": "Human", "uncertain": "Uncertain"}
"""Known crawlers are those that a list, /robots.txt or the user's own labels name."""


@dataclass
class Traffic:
    """Counts by group."""

    sessions: Counter[str] = field(default_factory=Counter)
    requests: Counter[str] = field(default_factory=Counter)
    daily_sessions: dict[date, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))


def traffic_by_site(daily: Iterable[dict[str, Any]]) -> dict[str, Traffic]:
    sites: dict[str, Traffic] = defaultdict(Traffic)
    for row in sorted(daily, key=lambda row: row["site"]):
        crawlers = "undeclared" if row["basis"] in (BEHAVIOUR, CAMPAIGN) else "known"
        group, traffic = crawlers if row["verdict"] == CRAWLER else row["verdict"], sites[row["site"]]
        traffic.sessions[group] += row["sessions"]
        traffic.requests[group] += row["requests"]
        traffic.daily_sessions[row["date"]][group] += row["sessions"]
    return dict(sites)
