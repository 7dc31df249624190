"""Checking a declared crawler against the addresses that its operator publishes."""

import http.client
import ipaddress
import json
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from pathlib import Path

from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.logs.addresses import Network, as_ip, within

VERIFIED, IMPOSTOR = "verified", "impostor"

_ANTHROPIC = "https://claude.com/crawling/bots.json"
PUBLISHED = (
    "https://developers.google.com/static/crawling/ipranges/common-crawlers.json",
    "https://developers.google.com/static/crawling/ipranges/special-crawlers.json",
    "https://www.bing.com/toolbox/bingbot.json",
    "https://openai.com/gptbot.json",
    "https://openai.com/searchbot.json",
    "https://openai.com/chatgpt-user.json",
    "https://www.perplexity.ai/perplexitybot.json",
    "https://www.perplexity.ai/perplexity-user.json",
    "https://search.developer.apple.com/applebot.json",
    _ANTHROPIC,
)

SHELF_LIFE = timedelta(days=180)
"""Ranges change, so a session is an impostor's only within this time of a list's download or its `creationTime`."""

_COPY_EVERY = timedelta(days=30)
"""An unchanged list gets a new dated copy this often, which records that it still holds."""

# A file covers the crawlers whose names begin with its own, unless its operator calls it something else.
_CRAWLERS_OF = {
    "common-crawlers": ("googlebot", "googleother", "storebot-google", "google-inspectiontool"),
    "special-crawlers": ("adsbot-google", "mediapartners-google", "apis-google"),
    "searchbot": ("oai-searchbot",),
    # Not Claude-User, which also fetches from its users' own machines.
    "anthropic": ("claudebot", "claude-searchbot"),
}
_LARGEST_FILE = 10 << 20


@dataclass
class _Published:
    networks: set[Network] = field(default_factory=set)
    dates: list[date | None] = field(default_factory=list)
    """Days on which a copy was current. None is for a copy that gives no date, and is taken to hold always."""


class Ranges:
    """The files `NAME.json` and `NAME.DATE.json` of a folder. Copies with one name are taken together."""

    def __init__(self, folder: Path) -> None:
        self._by_crawler: dict[str, _Published] = defaultdict(_Published)
        self._fetched: dict[str, date] = {}
        for file in sorted(folder.glob("*.json")):
            networks, created = _read(file.read_bytes(), str(file))
            name = file.name.partition(".")[0].lower()
            fetched = datetime.fromtimestamp(file.stat().st_mtime, UTC).date()
            self._fetched[name] = max(fetched, self._fetched.get(name, fetched))
            # Bing, Perplexity and Apple leave creationTime unchanged for years, so the download counts too.
            downloaded = _date_in_name(file) or (fetched if created else None)
            for crawler in _CRAWLERS_OF.get(name, (name,)):
                self._by_crawler[crawler].networks.update(networks)
                self._by_crawler[crawler].dates += [downloaded, created or downloaded]

    @property
    def contents(self) -> list[object]:
        """Changes when any identity might."""
        return [
            (name, sorted(map(str, ranges.networks)), ranges.dates) for name, ranges in sorted(self._by_crawler.items())
        ]

    @property
    def fetched(self) -> date:
        """The day on which the stalest list was last written or confirmed."""
        return min(self._fetched.values(), default=date.min)

    @property
    def networks(self) -> list[Network]:
        return list({network for ranges in self._by_crawler.values() for network in ranges.networks})

    def identities(self, sessions: Iterator[tuple[str | None, str | None, date]]) -> Iterator[str | None]:
        """VERIFIED, IMPOSTOR or None for each session, given as its crawler's name, its address and its day."""
        inside = lru_cache(None)(lambda key, address: within(address, list(self._by_crawler[key].networks)))
        for name, address, day in sessions:
            keys = [key for key in self._by_crawler if name and name.lower().startswith(key)]
            dates = [current for key in keys for current in self._by_crawler[key].dates]
            if any(inside(key, address) for key in keys):
                yield VERIFIED
            else:
                in_date = any(current is None or abs(current - day) <= SHELF_LIFE for current in dates)
                yield IMPOSTOR if in_date and as_ip(address) else None


def refresh(folder: Path, url: str) -> Path | None:
    """Fetches one list into a dated copy. None if a recent copy has the same content."""
    try:
        with urllib.request.urlopen(url, timeout=30) as answer:
            content = answer.read(_LARGEST_FILE)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"Cannot fetch {url}: {error}.") from None
    _read(content, url)
    name = "anthropic" if url == _ANTHROPIC else url.rpartition("/")[2].partition(".")[0]
    today = datetime.now(UTC).date()
    for copy in sorted(folder.glob(f"{name}.*.json"))[-1:]:
        if copy.read_bytes() == content and today - (_date_in_name(copy) or date.min) < _COPY_EVERY:
            copy.touch()
            return None
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}.{today}.json"
    with replacing(file) as draft:
        draft.write_bytes(content)
    return file


def _date_in_name(file: Path) -> date | None:
    """The day of the download. Unlike the file's time, it survives copying the workspace."""
    try:
        return date.fromisoformat(file.stem.partition(".")[2])
    except ValueError:
        return None


def _read(content: bytes, where: str) -> tuple[list[Network], date | None]:
    try:
        listing = json.loads(content)
        networks = [
            ipaddress.ip_network(p.get("ipv4Prefix") or p["ipv6Prefix"], strict=False) for p in listing["prefixes"]
        ]
        created = listing.get("creationTime")
        if not networks:
            raise ValueError("it is empty")
        return networks, date.fromisoformat(created[:10]) if created else None
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{where} is not a list of ranges with prefixes, ipv4Prefix and ipv6Prefix: {error}.") from None
