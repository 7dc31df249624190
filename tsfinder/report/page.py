"""The report: one HTML file with no script, which needs no network."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tsfinder import text
from tsfinder.prefetch.figures import METRICS
from tsfinder.report import campaigns, charts, groups
from tsfinder.report.cases import Case
from tsfinder.report.habits import Habits
from tsfinder.report.overview import Overview

DETAILED_SITES, LISTED_SITES = 16, 500
"""These limits, together with shortening all text from the logs, keep the page under 5 MB."""


@dataclass(frozen=True)
class Quality:
    lines: int
    rejects: Counter[str]
    """By reason."""
    warnings: list[str]


@dataclass(frozen=True)
class Trust:
    version: int
    own_weights: bool
    human: float
    crawler: float
    budget: float | None
    metrics: dict[str, float]
    """This site's metrics, from the run that trained the model."""


@dataclass
class Site:
    name: str
    overview: Overview
    quality: Quality
    trust: Trust | None
    habits_since: date
    prefetch: dict[str, Any] | None
    """Its part of the request-type predictor's figures."""
    habits: Habits = field(default_factory=Habits)
    cases: dict[str, Case] = field(default_factory=dict)
    """By session id."""

    @property
    def reader(self) -> dict[str, Any] | None:
        """A person's session of about a dozen requests, to compare with the crawlers' sessions."""
        people = sorted(self.overview.people, key=lambda row: (abs(row["requests"] - 12), row["session_id"]))
        return people[0] if people else None

    @property
    def examples(self) -> list[dict[str, Any]]:
        shown = [campaign.example for campaign in self.overview.largest_campaigns]
        shown += [visitor.example for visitor in self.overview.heaviest]
        return [*shown, *filter(None, [self.reader])]


def render(sites: Sequence[Site], private: bool) -> str:
    """`sites` are the busiest first. Unless the page is `private`, it holds no address, agent or URL."""
    environment = Environment(
        loader=PackageLoader("tsfinder.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format,
        share=_share,
        size=text.size,
        duration=text.duration,
        counted=text.counted,
        from_log=lambda value, length=90: text.shortened(text.printable(value or ""), length),
        of=lambda counts, names: sum(counts[name] for name in names),
    )
    environment.globals.update(
        groups=groups, charts=charts, campaigns=campaigns, private=private, prefetch_metrics=METRICS
    )
    largest = [(site, campaign) for site in sites[:DETAILED_SITES] for campaign in site.overview.largest_campaigns]
    return environment.get_template("page.html").render(
        sites=sites[:LISTED_SITES],
        site_count=len(sites),
        detailed=sites[:DETAILED_SITES],
        totals={
            name: sum((s.overview.total(name) for s in sites), Counter[str]()) for name in ("requests", "sessions")
        },
        days=sorted({day for site in sites for day in site.overview.days}),
        largest=sorted(largest, key=lambda pair: -pair[1].addresses)[:4],
    )


def _share(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
