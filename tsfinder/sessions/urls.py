"""Comparing the URLs of requests with those of referrers."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

_REFERRER = re.compile(r"^(?i:https?)://(?:[^/?#]*@)?(\[[^\]/?#]*\]|[^/?#:]*)[^/?#]*([^#]*)")

_SEARCH_ENGINE = re.compile(
    r"(?:(?:m|[a-z]{2}|images|encrypted|news|(?:\w+\.)?search)\.)?"
    r"(?:google|bing|yahoo|duckduckgo|baidu|yandex|ecosia|qwant|startpage|ask|aol|sogou|naver|seznam|brave)"
    r"\.(?:com|org|ai|[a-z]{2}|com?\.[a-z]{2})"
)

_SHARE_OF_STYLES = 0.01
_SHARE_OF_LINKS = 0.2


def bare_host(host: str) -> str:
    return host.lower().strip("[].").removeprefix("www.")


def url_key(url: str) -> str:
    """The same for `/a b?`, `/a%20b` and `/a%20b#top`."""
    path, _, query = url.partition("#")[0].partition("?")
    return unquote(f"{path or '/'}?{query}", errors="backslashreplace")


def split_referrer(referrer: str | None) -> tuple[str, str] | None:
    """Its bare host and URL key, if it is a web address."""
    match = _REFERRER.match(referrer or "")
    return (bare_host(match[1]), url_key(match[2])) if match else None


def is_search_engine(host: str) -> bool:
    return bool(_SEARCH_ENGINE.fullmatch(host))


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
