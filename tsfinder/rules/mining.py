"""From a sample of a site's requests to its rules. docs/rules.md has the method."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.actors.kinds import MACHINE
from tsfinder.columns import Bools, Floats, distinct, holds
from tsfinder.logs.addresses import Network, as_ip
from tsfinder.rules.choosing import Candidate, Choice, Chooser
from tsfinder.rules.matching import NO_RULE
from tsfinder.rules.rule import Action, Condition, Rule, RuleSet
from tsfinder.rules.sample import FEWEST_READERS, SCRAPER, WANTED, Sample
from tsfinder.rules.sparing import Protected, always_spared, declared_agents
from tsfinder.rules.traits import Traits
from tsfinder.rules.wording import described, rule_id
from tsfinder.sessions.windows import DAY

PRICES = 20 * 1.4 ** np.arange(28)
"""The scrapers' requests that one reader is worth. The lowest that keeps the budget is taken."""

HALF_LIFE_DAYS = 2
"""Of a request's weight. Yesterday's scrapers are the likeliest to come tomorrow."""

MOST_ACTORS, MOST_CONDITIONS, MOST_ADDRESSES = 20, 3, 50

CERTAIN_PAGES = 100
"""An address is blocked only after this many requests for pages."""

_LEAST_SHARE = 0.05
"""A rule is for the actors of whose load it stops this much."""


@dataclass(frozen=True)
class Site:
    """What mining needs beside the sample."""

    name: str
    last_busy_day: date
    protected: Protected
    off_limits: Sequence[Network]
    """Proxies, private networks, and crawler operators' ranges."""


def mine(site: Site, sample: Sample, day: date, settings: config.Settings) -> RuleSet:
    """Later rows than `day` are ignored."""
    empty = RuleSet(
        site=site.name,
        date=day,
        spared=always_spared(sample.of_role(WANTED), settings.verdicts),
        spared_unless_blocked=declared_agents(site.protected.bots),
    )
    last = min(day, site.last_busy_day)
    recent, mined, held_out = split_days([each for each in sample.days if each <= day], last, settings.rules.days)
    pages, with_assets = sample.where(~sample.matcher.any_of(empty.spared)), sample.of_role(SCRAPER).on(recent)
    scrapers, readers = pages.of_role(SCRAPER).on(recent), pages.readers()
    known, unknown = readers.on(mined), readers.on(held_out)
    if not (has_other_days := len(unknown.people) >= FEWEST_READERS):
        everyone = readers.on([*mined, *held_out])
        known, unknown = (everyone.where(np.asarray(everyone.rows["visitor"]) % 2 == half) for half in (0, 1))
        empty = empty.model_copy(update={"held_out": "visitors"})
    if not len(scrapers):
        return empty.model_copy(update={"readers": round(unknown.people.sum())})

    gains = _gains(scrapers, [each for each in recent if each <= last], last)
    chooser, traits = Chooser(scrapers, gains, known, empty.spared_unless_blocked), Traits(known, site.off_limits)
    # Without agents, nothing tells a search engine from a scraper.
    may_block = has_other_days and pc.all(scrapers.rows["agent_logged"]).as_py()
    machines = _machines(site, scrapers, gains, traits, may_block)
    for candidate in (*machines, *_joined(scrapers, gains, traits)):
        chooser.consider(candidate)
    rendering = _rendering(scrapers, with_assets)

    def at(price: float) -> RuleSet:
        drafts = (_drafted(c, scrapers, rendering, settings.rules) for c in chooser.choose(price, settings.rules.most))
        return empty.model_copy(update={"rules": _told_apart(sorted(drafts, key=lambda r: r.action != "block"))})

    def keeps_budget(rules: RuleSet) -> bool:
        hit = (each.share_of_people(each.matcher.first_rules(rules) != NO_RULE, fewest=1) for each in (known, unknown))
        return all((share or 0) <= settings.rules.reader_budget for share in hit)

    return _measured(next(filter(keeps_budget, map(at, PRICES)), empty), scrapers, unknown)


def split_days(days: list[date], last: date, most_recent: int) -> tuple[list[date], list[date], list[date]]:
    """The days whose scrapers are mined, those whose readers are, and those that are held out."""
    half = sum(day <= last for day in days) // 2
    recent = [day for day in days[half:] if (last - day).days < most_recent]
    earlier = days[: len(days) - len(recent)][::-1]
    return recent, [*earlier[1::2], *recent], earlier[::2]


def _gains(scrapers: Sample, days: list[date], last: date) -> Floats:
    """What each row adds to the weighted mean of those days."""

    def weight(day: date) -> float:
        return 0.5 ** (max((last - day).days, 0) / HALF_LIFE_DAYS)

    dates, codes = distinct(scrapers.rows["date"])
    return scrapers.costs * np.array([*map(weight, dates)])[codes] / max(sum(map(weight, days)), 1)


def _heaviest(column: pa.ChunkedArray, gains: Floats) -> list[str]:
    values, codes = distinct(column)
    return [value for _, value in sorted(zip(-np.bincount(codes, gains, len(values)), values, strict=True))]


def _is_machine(scrapers: Sample) -> Bools:
    return holds(scrapers.rows["actor"], pc.starts_with, MACHINE)


def _machines(site: Site, scrapers: Sample, gains: Floats, traits: Traits, may_block: bool) -> Iterator[Candidate]:
    """One list of the addresses that are beyond doubt, and one of the others."""
    rows = scrapers.rows.filter(_is_machine(scrapers))
    totals = rows.group_by("client_ip").aggregate([("weight", "sum")]).to_pydict()
    requests = dict(zip(totals["client_ip"], totals["weight_sum"], strict=True))
    lists: dict[bool, list[str]] = {True: [], False: []}
    for client in _heaviest(rows["client_ip"], gains[_is_machine(scrapers)]):
        if as_ip(client) and traits.may_name(network := ipaddress.ip_network(client)):
            certain = may_block and requests[client] >= CERTAIN_PAGES and client not in site.protected.addresses
            lists[certain].append(str(network))
    for blocks, listed in lists.items():
        yield Candidate((Condition(field="network", values=tuple(sorted(listed[:MOST_ADDRESSES]))),), blocks=blocks)


def _joined(scrapers: Sample, gains: Floats, traits: Traits) -> Iterator[Candidate]:
    """Each way to join a few traits of an actor with many addresses."""
    many = ~_is_machine(scrapers)
    for actor in _heaviest(scrapers.rows["actor"].filter(many), gains[many])[:MOST_ACTORS]:
        found = traits.of(scrapers.rows.filter(holds(scrapers.rows["actor"], pc.equal, actor)))
        for size in range(1, MOST_CONDITIONS + 1):
            for conditions in combinations(found, size):
                if len({condition.field for condition in conditions}) == size:
                    yield Candidate(conditions, actor)


def _rendering(pages: Sample, with_assets: Sample) -> Bools:
    """For each of the pages, whether its actor loads more assets than pages."""
    actors, codes = distinct(pages.rows["actor"])
    everything = np.asarray(pc.index_in(with_assets.rows["actor"], pa.array(actors)).drop_null())
    return (np.bincount(everything) > 2 * np.bincount(codes))[codes]


def _drafted(choice: Choice, scrapers: Sample, rendering: Bools, settings: config.Rules) -> Rule:
    """A real browser passes a challenge, and a form that is posted does not survive one."""
    matched, candidate = scrapers.matcher.all_of(choice.conditions), choice.candidate
    unfit = rendering | ~holds(scrapers.rows["method"], pc.is_in, pa.array(["GET", "HEAD"]))
    action: Action = "block" if candidate.blocks else "throttle" if unfit[matched].mean() > 0.5 else "challenge"
    return Rule(
        id=rule_id(candidate),
        action=action,
        conditions=choice.conditions,
        description=described(choice.conditions),
        expires=pc.max(scrapers.rows["date"].filter(matched)).as_py() + settings.days * DAY,
    )


def _told_apart(rules: list[Rule]) -> tuple[Rule, ...]:
    """An actor can have two rules that differ only in their lists, which are no part of an id."""
    twins = ([each.id for each in rules[:number]].count(rule.id) for number, rule in enumerate(rules))
    return tuple(
        rule.model_copy(update={"id": f"{rule.id}-{earlier + 1}"}) if earlier else rule
        for rule, earlier in zip(rules, twins, strict=True)
    )


def _measured(rules: RuleSet, scrapers: Sample, held_out: Sample) -> RuleSet:
    first, (actors, codes) = scrapers.matcher.first_rules(rules), distinct(scrapers.rows["actor"])

    def measured(number: int, rule: Rule) -> Rule:
        shares = np.bincount(codes, scrapers.costs * (first == number)) / np.bincount(codes, scrapers.costs).clip(1e-9)
        alone = held_out.matcher.first_rules(rules.model_copy(update={"rules": (rule,)}))
        figures = {
            "actors": {actors[code]: float(shares[code]) for code in np.flatnonzero(shares >= _LEAST_SHARE)},
            "stopped": scrapers.load(first == number),
            "readers_hit": held_out.share_of_people(alone != NO_RULE),
        }
        return rule.model_copy(update=figures)

    figures = {
        "rules": tuple(measured(*numbered) for numbered in enumerate(rules.rules)),
        "share_stopped": scrapers.share_of_cost(first != NO_RULE),
        "readers": round(held_out.people.sum()),
        "readers_hit": held_out.share_of_people(held_out.matcher.first_rules(rules) != NO_RULE),
    }
    return rules.model_copy(update=figures)
