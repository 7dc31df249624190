"""Choosing the addresses of a block list, and measuring what it would have done."""

import ipaddress
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.columns import Bools, Floats, Ints, distinct, distinct_rows, holds
from tsfinder.labels.evidence import like_a_browser
from tsfinder.labels.identity import IMPOSTOR, VERIFIED, Ranges
from tsfinder.labels.label import CAMPAIGN, CRAWLER, HUMAN, OVERRIDE
from tsfinder.logs.addresses import Network, as_ip, within
from tsfinder.logs.advice import PRIVATE
from tsfinder.verdicts.decision import BEHAVIOUR, DECLARED, UNCERTAIN

COLUMNS = (
    *("date", "client_ip", "user_agent", "requests", "verdict", "basis", "identity"),
    *("campaign", "crawler_name", "crawler_category"),
)
REASONS = (IMPOSTOR, CAMPAIGN, OVERRIDE, DECLARED, BEHAVIOUR)
SEARCH = "search"

_FRESH_DAYS = 2
_EPOCH = date(1970, 1, 1)


@dataclass
class Listing:
    """Listings of different addresses can be added."""

    entries: dict[str, str] = field(default_factory=dict)
    """The reason for each."""
    spared: Counter[str] = field(default_factory=Counter)
    """Addresses that would be listed but for a safeguard, by that safeguard."""
    campaigns: Counter[str] = field(default_factory=Counter)
    """The listed addresses of each."""
    hit: Counter[str] = field(default_factory=Counter)
    """All past requests of the entries, by verdict."""
    last_day: Counter[str] = field(default_factory=Counter)
    """Each site's last day's requests, by verdict."""
    foreseen: Counter[str] = field(default_factory=Counter)
    """Those of them that a list of the day before would have hit."""

    def __iadd__(self, other: "Listing") -> Self:
        for name, value in vars(other).items():
            getattr(self, name).update(value)
        return self


@dataclass(frozen=True)
class Policy:
    last_days: Mapping[str, date]
    """The sites whose evidence counts. People and search engines at any site protect an address."""
    categories: tuple[str, ...]
    """Declared crawlers are listed only if they are of these."""
    blocking: config.Blocking
    protected: Mapping[str, list[Network]]
    """By what to call them."""
    published: list[Network]
    ranges_fetched: date
    calibrated: Collection[str]
    """Sites with weights and thresholds of their own. Elsewhere behaviour is too weak a ground."""

    @classmethod
    def of(
        cls,
        last_days: Mapping[str, date],
        categories: tuple[str, ...],
        settings: config.Settings,
        ranges: Ranges,
        calibrated: Collection[str],
    ) -> Self:
        proxies = [own for site in ("", *settings.sites) for own in settings.of_site(site).ingest.trusted_proxies]
        given = {"allowlisted": settings.verdicts.allow_networks, "proxies": proxies}
        protected = {name: [ipaddress.ip_network(own) for own in networks] for name, networks in given.items()}
        return cls(
            last_days,
            categories,
            settings.blocking,
            protected | {"private": PRIVATE},
            ranges.networks,
            ranges.fetched,
            calibrated,
        )

    def addresses(self, verdicts: pa.Table) -> Listing:
        """From all the verdicts of some addresses, at every site."""
        clients, codes = distinct(verdicts["client_ip"])
        age = self._ages(verdicts)
        reasons, spared = self._choose(verdicts, clients, codes, age, np.ones(len(age), bool))
        earlier, _ = self._choose(verdicts, clients, codes, age - 1, ~(age <= 0))
        entries = {clients[code]: REASONS[reasons[code]] for code in np.flatnonzero(reasons >= 0)}
        members = (reasons[codes] == REASONS.index(CAMPAIGN)) & holds(verdicts["basis"], pc.equal, CAMPAIGN)
        joined, _ = distinct_rows(
            verdicts.select(["campaign", "client_ip"]).filter(members & (age < self.blocking.days))
        )
        return self._measured(
            Listing(entries, spared, Counter(joined["campaign"].to_pylist())),
            verdicts,
            reasons[codes] >= 0,
            earlier[codes] >= 0,
        )

    def agents(self, verdicts: pa.Table, names: set[str], earlier: set[str]) -> Listing:
        """What rules for the crawlers of those `names`, and the day before for the `earlier`, would have done."""
        now, before = (
            holds(verdicts["crawler_name"], pc.is_in, pa.array(own, pa.string())) for own in (names, earlier)
        )
        return self._measured(Listing(), verdicts, now, before)

    def crawlers(self, verdicts: pa.Table) -> list[tuple[str, str, bool]]:
        """The name and category of each declared crawler that is wanted, and whether it came before the last day."""
        age = self._ages(verdicts)
        wanted = self._of_category(verdicts) & (age >= 0)
        rows = verdicts.select(["crawler_name", "crawler_category"]).append_column("earlier", pa.array(age > 0))
        return [tuple(row.values()) for row in distinct_rows(rows.filter(wanted))[0].to_pylist()]

    def _ages(self, verdicts: pa.Table) -> Floats:
        """Days before its site's last. NaN at a site whose evidence does not count."""
        sites, codes = distinct(verdicts["site"])
        last = [(self.last_days[site] - _EPOCH).days if site in self.last_days else np.nan for site in sites]
        return np.array(last, float)[codes] - np.asarray(verdicts["date"].cast(pa.int32()))

    def _of_category(self, verdicts: pa.Table) -> Bools:
        chosen = holds(verdicts["crawler_category"], pc.is_in, pa.array(self.categories, pa.string()))
        return chosen & holds(verdicts["basis"], pc.equal, DECLARED)

    def _choose(
        self, verdicts: pa.Table, clients: list[str | None], codes: Ints, age: Floats, known: Bools
    ) -> tuple[Ints, Counter[str]]:
        """For each client an index into REASONS, or -1. Only `known` sessions count, for it or against."""

        def having(column: str, value: str) -> Bools:
            return holds(verdicts[column], pc.equal, value) & known

        def requests(sessions: Bools) -> Floats:
            return np.bincount(codes, np.asarray(verdicts["requests"]) * sessions, len(clients)).astype(float)

        recent, impostor = (age >= 0) & (age < self.blocking.days), having("identity", IMPOSTOR)
        evidence = {name: having("basis", name) for name in REASONS} | {IMPOSTOR: impostor}
        evidence[DECLARED] = self._of_category(verdicts)
        evidence[BEHAVIOUR] &= holds(verdicts["site"], pc.is_in, pa.array(list(self.calibrated), pa.string()))
        least = dict.fromkeys(REASONS, 1) | {BEHAVIOUR: self.blocking.min_requests}
        guilty = recent & having("verdict", CRAWLER)
        reasons = np.select(
            [requests(evidence[name] & guilty) >= least[name] for name in REASONS], range(len(REASONS)), -1
        )

        unchosen = having("basis", DECLARED) & ~impostor & ~evidence[DECLARED]
        # An operator may have added the address since its ranges were fetched.
        since_fetched = np.asarray(verdicts["date"].cast(pa.int32())) - (self.ranges_fetched - _EPOCH).days
        exposed = impostor & (since_fetched <= _FRESH_DAYS)
        inferred = (having("basis", CAMPAIGN) | having("basis", BEHAVIOUR)) & recent
        safeguards = {
            "also used by people": requests(having("verdict", HUMAN)) > 0,
            "search engines": requests(having("crawler_category", SEARCH) & ~exposed) > 0,
            "also used by other declared crawlers": requests(unchosen & (recent | having("identity", VERIFIED))) > 0,
            "with an agent of their own, as apps have": requests(inferred & ~like_a_browser(verdicts["user_agent"]))
            > 0,
            "with uncertain sessions": requests(recent & having("verdict", UNCERTAIN)) > 0,
        }
        spared = Counter[str]()
        for code in np.flatnonzero(reasons >= 0):
            why = next((name for name, applies in safeguards.items() if applies[code]), None)
            if why := why or self._protection(clients[code], REASONS[reasons[code]]):
                reasons[code] = -1
                spared[why] += 1
        return reasons, spared

    def _protection(self, client: str | None, reason: str) -> str | None:
        if not (ip := as_ip(client)) or ip.is_unspecified:
            return "logged without an address"
        if reason != DECLARED and within(client, self.published):
            return "in a crawler operator's published ranges"
        return next((name for name, networks in self.protected.items() if any(ip in own for own in networks)), None)

    def _measured(self, listing: Listing, verdicts: pa.Table, listed: Bools, earlier: Bools) -> Listing:
        names, codes = distinct(verdicts["verdict"])
        last = self._ages(verdicts) == 0
        for counter, rows in ((listing.hit, listed), (listing.last_day, last), (listing.foreseen, last & earlier)):
            totals = np.bincount(codes, np.asarray(verdicts["requests"]) * rows, len(names))
            counter.update(dict(zip(names, map(int, totals), strict=True)))
        return listing
