"""Choosing among candidate rules, at a price for each reader that they hit.

A rule's worth is the scrapers' load that it stops a day, less the price of its readers. That price also decides which
popular pages it leaves out: those where the readers cost more than the scrapers gain.
"""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import Bools, Floats, Ints, distinct
from tsfinder.rules.rule import Condition, literal
from tsfinder.rules.sample import Sample
from tsfinder.rules.traits import is_plain

POPULAR_PAGES, MOST_EXCEPTIONS = 200, 50

LEAST_SPARED = 0.1
"""An exception is expected to spare this many readers."""

SMOOTHING = 0.5
"""This share of a rule's readers is taken to spread over its pages as all readers do. So a higher price can also buy
exceptions for popular pages at which none of its own readers was seen."""

UNSEEN_READERS = 0.5
"""What a rule is taken to hit beyond the readers that were seen."""

BREVITY = 0.98
"""Each condition takes a little off a rule's gain, so that one that spares nobody is left out."""

LEAST_GAIN, LEAST_SHARE = 5, 0.005
"""A rule is worth that many requests a day, and that share of all the scrapers'."""

OVERHEAD = 10
"""In ranking, a rule costs this many least gains besides its readers. So one large rule comes before its parts."""


@dataclass(frozen=True)
class Candidate:
    conditions: tuple[Condition, ...]
    actor: str = ""
    """The one whose traits they are. Empty for a list of machines."""
    blocks: bool = False


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    exceptions: tuple[str, ...]

    @property
    def conditions(self) -> tuple[Condition, ...]:
        excepted = Condition(field="path", values=tuple(map(literal, self.exceptions)), negated=True)
        return (*self.candidate.conditions, *[excepted] * bool(self.exceptions))


@dataclass(frozen=True, eq=False)
class _Offer:
    choice: Choice
    rows: Bools
    """The scrapers' that it matches."""
    gain: float
    cost: float


class Chooser:
    """Arrays by page have one place for each popular page, and a last one for all others."""

    def __init__(self, scrapers: Sample, gains: Floats, readers: Sample, declared: Iterable[Condition]) -> None:
        """`gains` are what each of the scrapers' rows adds to a day. Only a rule that blocks meets the `declared`."""
        self._gains, self._readers, self._reader_days = gains, readers, max(len(readers.days), 1)
        self._in_scrapers, self._in_readers = cache(scrapers.matcher.holds), cache(readers.matcher.holds)
        self._least = max(LEAST_GAIN, LEAST_SHARE * gains.sum())
        self._undeclared = ~scrapers.matcher.any_of(declared)
        self._pages = _popular_pages(readers)
        self._scrapers_page, self._readers_page = (self._page_of(each) for each in (scrapers, readers))
        self._options: list[tuple[Candidate, Floats]] = []

    def consider(self, candidate: Candidate) -> None:
        if self._gains[self._matched(candidate)].sum() >= self._least:
            met = [self._in_readers(condition) for condition in candidate.conditions]
            on_path = (self._in_readers(each) for each in candidate.conditions if each.field == "path")
            seen = self._readers_by_page(np.all(met, axis=0))
            anyone = self._readers_by_page(np.all([np.ones(len(self._readers), bool), *on_path], axis=0))
            readers = (1 - SMOOTHING) * seen + SMOOTHING * seen.sum() * anyone / max(anyone.sum(), 1)
            by_chance = len(self._readers) * np.prod([(each.sum() + 0.5) / (len(each) + 1) for each in met])
            readers[-1] += min(UNSEEN_READERS, by_chance)
            self._options.append((candidate, readers))

    def choose(self, price: float, most: int) -> list[Choice]:
        """The narrow rules first, so that a broad one must pay with what they leave. Then the needless ones go."""
        chosen = list(islice(self._by_yield(price), 2 * most))
        covers = np.sum([np.zeros(len(self._gains), int), *(offer.rows for offer in chosen)], axis=0)
        for offer in sorted(chosen, key=lambda offer: offer.gain):
            if self._gains[offer.rows & (covers == 1)].sum() - offer.cost < self._least:
                covers -= offer.rows
                chosen.remove(offer)
        kept = sorted(chosen, key=lambda offer: -self._gains[offer.rows].sum())[:most]
        return [offer.choice for offer in kept]

    def _by_yield(self, price: float) -> Iterator[_Offer]:
        """Greedily. A rule's yield only falls as others are chosen, so few need to be weighed again."""
        remaining, queue = self._gains.copy(), [(-np.inf, number) for number in range(len(self._options))]
        while queue:
            offer = self._offer(*self._options[number := heapq.heappop(queue)[1]], remaining, price)
            if offer.gain - offer.cost < self._least:
                continue
            if queue and (rank := -offer.gain / (offer.cost + OVERHEAD * self._least)) > queue[0][0]:
                heapq.heappush(queue, (rank, number))
                continue
            remaining[offer.rows] = 0
            yield offer

    def _offer(self, candidate: Candidate, readers: Floats, remaining: Floats, price: float) -> _Offer:
        """It leaves out the pages where its readers cost more than it gains."""
        matched, costs = self._matched(candidate), price * readers / self._reader_days
        brevity = BREVITY ** len(candidate.conditions)
        gains = brevity * np.bincount(self._scrapers_page[matched], remaining[matched], len(costs))
        worst = np.argsort((gains - costs)[:-1], kind="stable")[:MOST_EXCEPTIONS]
        excepted = worst[(gains[worst] < costs[worst]) & (readers[worst] >= LEAST_SPARED)]
        applies = np.ones(len(costs), bool)
        applies[excepted] = False
        choice = Choice(candidate, tuple(sorted(self._pages[page] for page in excepted)))
        return _Offer(choice, matched & applies[self._scrapers_page], gains[applies].sum(), costs[applies].sum())

    def _matched(self, candidate: Candidate) -> Bools:
        return np.all([self._undeclared | candidate.blocks, *map(self._in_scrapers, candidate.conditions)], axis=0)

    def _readers_by_page(self, matched: Bools) -> Floats:
        """A reader counts at the least popular of their matched pages, which is the last to be left out."""
        page = np.full(len(self._readers.people), -1)
        np.maximum.at(page, self._readers.visitor[matched], self._readers_page[matched])
        return np.bincount(page[page >= 0], self._readers.people[page >= 0], len(self._pages) + 1).astype(float)

    def _page_of(self, sample: Sample) -> Ints:
        places = pc.index_in(sample.rows["path"], pa.array(self._pages, pa.string()))
        return np.asarray(pc.fill_null(places, len(self._pages)), np.int64)


def _popular_pages(readers: Sample) -> list[str]:
    """A page with one reader says nothing about tomorrow's."""
    paths, codes = distinct(readers.rows["path"])
    counts = np.bincount(np.unique(readers.visitor * len(paths) + codes) % max(len(paths), 1), minlength=len(paths))
    ranked = sorted((-count, path) for path, count in zip(paths, counts.tolist(), strict=True) if count > 1 and path)
    return [path for _, path in ranked if is_plain(path)][:POPULAR_PAGES]
