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
from tsfinder.actors.kinds import TOOL, WANTED
from tsfinder.columns import Bools, Floats, Ints, distinct, distinct_rows, holds, with_columns
from tsfinder.labels.categories import SEARCH, USER_FETCH, block_category
from tsfinder.labels.evidence import like_a_browser
from tsfinder.labels.identity import IMPOSTOR, VERIFIED, Ranges
from tsfinder.labels.label import CAMPAIGN, CRAWLER, HUMAN, OVERRIDE
from tsfinder.logs.addresses import PRIVATE, Network, as_ip, within
from tsfinder.verdicts.decision import BEHAVIOUR, DECLARED, GROUP, UNCERTAIN

COLUMNS = (
    *("date", "client_ip", "user_agent", "requests", "verdict", "basis", "identity"),
    *("campaign", "crawler_name", "crawler_category"),
)
REASONS = (IMPOSTOR, CAMPAIGN, OVERRIDE, DECLARED, BEHAVIOUR)

_BLOCK_CATEGORY = "block_category"
_FRESH_DAYS = 2
_EPOCH = date(1970, 1, 1)


@dataclass
class Listing:
    """Listings of different addresses can be added."""

    entries: dict[str, str] = field(default_factory=dict)
    """The reason for each address, or the category of each crawler's name."""
    spared: Counter[str] = field(default_factory=Counter)
    """Addresses that would be listed but for a safeguard, by that safeguard."""
    campaigns: Counter[str] = field(default_factory=Counter)
    """The number of listed addresses in each campaign."""
    hit: Counter[str] = field(default_factory=Counter)
    """All past requests of the entries, by verdict."""
    last_day: Counter[str] = field(default_factory=Counter)
    """Each site's last day's requests, by verdict."""
    foreseen: Counter[str] = field(default_factory=Counter)
    """The last day's requests that a list made the day before would have hit, by verdict."""
    crawlers: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of listed addresses of each declared crawler, by its category and name."""

    def __iadd__(self, other: "Listing") -> Self:
        for name, value in vars(other).items():
            getattr(self, name).update(value)
        return self


@dataclass(frozen=True)
class Policy:
    last_days: Mapping[str, date]
    """The sites whose evidence counts. People and search engines at any site protect an address."""
    categories: tuple[str, ...]
    """Declared crawlers are listed only if their `block_category` is one of these."""
    blocking: config.Blocking
    protected: Mapping[str, list[Network]]
    """Networks that are never listed, by the name under which `Listing.spared` counts them."""
    published: list[Network]
    ranges_fetched: date
    calibrated: Collection[str]
    """Sites with weights and thresholds of their own. At other sites, behaviour alone lists no address."""

    @classmethod
    def of(
        cls,
        last_days: Mapping[str, date],
        categories: tuple[str, ...],
        settings: config.Settings,
        ranges: Ranges,
        calibrated: Collection[str],
    ) -> Self:
        proxies = [proxy for site in ("", *settings.sites) for proxy in settings.of_site(site).ingest.trusted_proxies]
        given = {"allowlisted": settings.verdicts.allow_networks, "proxies": proxies}
        protected = {name: list(map(ipaddress.ip_network, networks)) for name, networks in given.items()}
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
        verdicts = _categorised(verdicts)
        clients, codes = distinct(verdicts["client_ip"])
        age = self._ages(verdicts)
        reasons, spared = self._choose(verdicts, clients, codes, age, np.ones(len(age), bool))
        earlier, _ = self._choose(verdicts, clients, codes, age - 1, ~(age <= 0))
        entries = {clients[code]: REASONS[reasons[code]] for code in np.flatnonzero(reasons >= 0)}
        recent = (age >= 0) & (age < self.blocking.days)
        in_campaign = (reasons[codes] == REASONS.index(CAMPAIGN)) & holds(verdicts["basis"], pc.equal, CAMPAIGN)
        members, _ = distinct_rows(verdicts.select(["campaign", "client_ip"]).filter(in_campaign & recent))
        declared = (reasons[codes] == REASONS.index(DECLARED)) & self._of_category(verdicts)
        named, _ = distinct_rows(
            verdicts.select([_BLOCK_CATEGORY, "crawler_name", "client_ip"]).filter(declared & recent)
        )
        listing = Listing(
            entries,
            spared,
            campaigns=Counter(members["campaign"].to_pylist()),
            crawlers=Counter((row[_BLOCK_CATEGORY], row["crawler_name"]) for row in named.to_pylist()),
        )
        return self._measured(listing, verdicts, reasons[codes] >= 0, earlier[codes] >= 0)

    def agents(self, verdicts: pa.Table, names: set[str], earlier: set[str]) -> Listing:
        """What robots.txt rules for `names` would have hit. `earlier` are the names on the previous day's list."""
        now, before = (
            holds(verdicts["crawler_name"], pc.is_in, pa.array(chosen, pa.string())) for chosen in (names, earlier)
        )
        return self._measured(Listing(), verdicts, now, before)

    def crawlers(self, verdicts: pa.Table) -> list[tuple[str, str, bool]]:
        """The name and category of each declared crawler that is chosen, and whether it came before the last day."""
        verdicts, age = _categorised(verdicts), self._ages(verdicts)
        wanted = self._of_category(verdicts) & (age >= 0)
        rows = verdicts.select(["crawler_name", _BLOCK_CATEGORY]).append_column("earlier", pa.array(age > 0))
        return [tuple(row.values()) for row in distinct_rows(rows.filter(wanted))[0].to_pylist()]

    def _ages(self, verdicts: pa.Table) -> Floats:
        """Each session's days before its site's last day. NaN at a site whose evidence does not count."""
        sites, codes = distinct(verdicts["site"])
        last = [(self.last_days[site] - _EPOCH).days if site in self.last_days else np.nan for site in sites]
        return np.array(last, float)[codes] - np.asarray(verdicts["date"].cast(pa.int32()))

    def _of_category(self, verdicts: pa.Table) -> Bools:
        chosen = holds(verdicts[_BLOCK_CATEGORY], pc.is_in, pa.array(self.categories, pa.string()))
        return chosen & holds(verdicts["basis"], pc.equal, DECLARED)

    def _choose(
        self, verdicts: pa.Table, clients: list[str | None], codes: Ints, age: Floats, known: Bools
    ) -> tuple[Ints, Counter[str]]:
        """For each client an index into REASONS, or -1. Sessions that are not `known` are ignored."""

        def having(column: str, value: str) -> Bools:
            return holds(verdicts[column], pc.equal, value) & known

        def requests(sessions: Bools) -> Floats:
            return np.bincount(codes, np.asarray(verdicts["requests"]) * sessions, len(clients)).astype(float)

        recent, impostor = (age >= 0) & (age < self.blocking.days), having("identity", IMPOSTOR)
        evidence = {name: having("basis", name) for name in REASONS} | {IMPOSTOR: impostor}
        evidence[DECLARED] = self._of_category(verdicts)
        evidence[BEHAVIOUR] |= having("basis", GROUP)
        evidence[BEHAVIOUR] &= holds(verdicts["site"], pc.is_in, pa.array(list(self.calibrated), pa.string()))
        least = dict.fromkeys(REASONS, 1) | {BEHAVIOUR: self.blocking.min_requests}
        guilty = recent & having("verdict", CRAWLER)
        reasons = np.select(
            [requests(evidence[name] & guilty) >= least[name] for name in REASONS], range(len(REASONS)), -1
        )

        unchosen = having("basis", DECLARED) & ~impostor & ~evidence[DECLARED]
        # An operator may have added the address since its ranges were fetched.
        since_fetched = np.asarray(verdicts["date"].cast(pa.int32())) - (self.ranges_fetched - _EPOCH).days
        proven_impostor = impostor & (since_fetched <= _FRESH_DAYS)
        may_be_user_fetch = impostor & ~proven_impostor & having(_BLOCK_CATEGORY, USER_FETCH) & ~evidence[DECLARED]
        inferred = np.any([having("basis", name) for name in (CAMPAIGN, BEHAVIOUR, GROUP, TOOL)], axis=0) & recent
        safeguards = {
            "also used by people": requests(having("verdict", HUMAN)) > 0,
            "search engines": requests(having("crawler_category", SEARCH) & ~proven_impostor) > 0,
            "that may fetch for people": requests(recent & may_be_user_fetch) > 0,
            "also used by other declared crawlers": requests(unchosen & (recent | having("identity", VERIFIED))) > 0,
            "with an agent of their own, as apps have": requests(inferred & ~like_a_browser(verdicts["user_agent"]))
            > 0,
            "also used by feed readers or the site itself": requests(recent & having("basis", WANTED)) > 0,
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
        return next((name for name, networks in self.protected.items() if any(ip in net for net in networks)), None)

    def _measured(self, listing: Listing, verdicts: pa.Table, listed: Bools, earlier: Bools) -> Listing:
        names, codes = distinct(verdicts["verdict"])
        last = self._ages(verdicts) == 0
        for counter, rows in ((listing.hit, listed), (listing.last_day, last), (listing.foreseen, last & earlier)):
            totals = np.bincount(codes, np.asarray(verdicts["requests"]) * rows, len(names))
            counter.update(dict(zip(names, map(int, totals), strict=True)))
        return listing


def _categorised(verdicts: pa.Table) -> pa.Table:
    """Adds each declared session's block-list category. It is not stored, so a change applies to old verdicts too."""
    declared = holds(verdicts["basis"], pc.equal, DECLARED)
    crawlers, codes = distinct_rows(
        verdicts.select(["user_agent", "crawler_name", "crawler_category"]).filter(declared)
    )
    categories = [block_category(*crawler.values()) for crawler in crawlers.to_pylist()]
    indices = np.full(len(verdicts), len(categories))
    indices[declared] = codes
    return with_columns(verdicts, {_BLOCK_CATEGORY: pa.array([*categories, None], pa.string()).take(indices)})
