"""Inferring a site's own host names from its referrers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder.columns import distinct_rows, factorised, flags, holds
from tsfinder.resources import ROBOTS_TXT, Extensions, kind_of
from tsfinder.sessions.trees import HostsOn
from tsfinder.sessions.urls import bare_host, is_search_engine, split_referrer

COLUMNS = ("ts", "path", "status", "referrer")

Votes = Counter[tuple[date, bool, str]]
"""Successful requests by day, by whether they are for a style sheet or script, and by their referrer's bare host."""

_SHARE_OF_STYLES = 0.01
_SHARE_OF_LINKS = 0.2


def count_votes(requests: pa.Table, extensions: Extensions) -> Votes:
    def named(*kinds: str) -> str:
        names = (name for name in extensions if kind_of(f"/.{name}", extensions) in kinds)
        return rf"(?i)\.(?:{'|'.join(names)})$"

    path, (referrers, codes) = requests["path"], factorised(requests["referrer"])
    style = holds(path, pc.match_substring_regex, named("style", "script"))
    link = holds(path, pc.match_substring_regex, named("image"))
    link |= flags(pc.match_substring_regex(referrers, r"^[^/]*//[^/?#]*/[^?#]"))[codes]
    served = flags(pc.less(requests["status"], 400)) & holds(path, pc.not_equal, ROBOTS_TXT)
    origins = pc.dictionary_encode(
        pc.binary_join(pc.list_slice(pc.split_pattern(referrers, "/", max_splits=3), 0, 3), "/")
    )
    voting = pa.table({"date": requests["ts"].cast(pa.date32()), "style": style, "origin": origins.take(codes)})
    ballots, numbers = distinct_rows(voting.filter(served & (style | link)))
    votes = Votes()
    for ballot, count in zip(ballots.to_pylist(), np.bincount(numbers).tolist(), strict=True):
        if referrer := split_referrer(ballot["origin"]):
            votes[ballot["date"], ballot["style"], referrer[0]] += count
    return votes


def hosts_by_day(votes: Votes) -> dict[date, frozenset[str]]:
    days: dict[date, dict[bool, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for (day, style, host), count in votes.items():
        days[day][style][host] = count
    return {day: own_hosts(counts[True], counts[False]) for day, counts in days.items()}


def own_on(given: Iterable[str], inferred: Mapping[date, frozenset[str]]) -> HostsOn:
    """The `given` hosts if there are any, else each day's inferred ones."""
    bare = frozenset(map(bare_host, given))
    return lambda day: bare or inferred.get(day, frozenset())


def own_hosts(styles: Mapping[str, int], links: Mapping[str, int]) -> frozenset[str]:
    """A site's hosts on one day, from counts of successful requests by their referrer's bare host.

    `styles` counts style sheets and scripts, which only a site's own pages load. On a day with none, `links`
    decides: images, and requests referred by a path other than `/`, which browsers hide from other sites.
    """
    for counts, least in ((styles, _SHARE_OF_STYLES), (links, _SHARE_OF_LINKS)):
        votes = {host: count for host, count in counts.items() if count and not is_search_engine(host)}
        if total := sum(votes.values()):
            return frozenset(host for host, count in votes.items() if count >= least * total)
    return frozenset()
