"""Comparing the URLs of requests with those of referrers."""

import re
from urllib.parse import unquote

_REFERRER = re.compile(r"^(?i:https?)://(?:[^/?#]*@)?(\[[^\]/?#]*\]|[^/?#:]*)[^/?#]*([^#]*)")

_SEARCH_ENGINE = re.compile(
    r"(?:(?:m|[a-z]{2}|images|encrypted|news|(?:\w+\.)?search)\.)?"
    r"(?:google|bing|yahoo|duckduckgo|baidu|yandex|ecosia|qwant|startpage|ask|aol|sogou|naver|seznam|brave)"
    r"\.(?:com|org|ai|[a-z]{2}|com?\.[a-z]{2})"
)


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
