import io
import json
import os
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.driving import Product, write
from tests.servers import free_port, serving
from tsfinder.errors import UserError
from tsfinder.labels.identity import PUBLISHED, Ranges, refresh

DAY = date(2026, 3, 2)


def listing(*networks, created="2026-03-01T00:00:00.000000"):
    prefixes = [{"ipv6Prefix" if ":" in network else "ipv4Prefix": network} for network in networks]
    return [json.dumps({"creationTime": created, "prefixes": prefixes})]


def test_verified_impostor_or_unknown(tmp_path):
    write(tmp_path / "common-crawlers.2026-03-01.json", listing("192.0.2.0/27", "2001:db8::/64"))
    write(tmp_path / "common-crawlers.2026-02-01.json", listing("198.51.100.0/24", created="2026-02-01"))
    write(tmp_path / "applebot.json", listing("203.0.113.0/24", created=None))
    claims = {
        ("Googlebot", "192.0.2.1", DAY): "verified",
        ("Googlebot-Image", "2001:db8::1", DAY): "verified",
        ("Googlebot", "198.51.100.1", DAY): "verified",
        ("Googlebot", "203.0.113.1", DAY): "impostor",
        ("Googlebot", "203.0.113.1", date(2015, 1, 1)): None,
        ("Googlebot", "crawl.example", DAY): None,
        ("Applebot", "192.0.2.1", date(2015, 1, 1)): "impostor",
        ("bingbot", "192.0.2.1", DAY): None,
        (None, "192.0.2.1", DAY): None,
    }
    assert list(Ranges(tmp_path).identities(iter(claims))) == list(claims.values())


def identities(folder, *claims):
    return list(Ranges(folder).identities(iter(claims)))


def test_a_list_is_as_fresh_as_its_download(tmp_path):
    write(tmp_path / "bingbot.2026-03-01.json", listing("192.0.2.0/24", created="2021-11-10"))
    by_hand = write(tmp_path / "applebot.json", listing("192.0.2.0/24", created="2023-10-27"))
    os.utime(by_hand, (datetime(2026, 3, 1, tzinfo=UTC).timestamp(),) * 2)
    for name in ("bingbot", "Applebot"):
        claims = ((name, "203.0.113.1", DAY + timedelta(days)) for days in (0, 200, -200))
        assert identities(tmp_path, *claims) == ["impostor", None, None]


@pytest.fixture
def operators(monkeypatch):
    """Every URL gives one list, made years ago."""
    [content] = listing("192.0.2.0/24", created="2021-11-10")
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: io.BytesIO(content.encode()))
    return content


def test_the_default_lists_expose_each_operators_forgeries(tmp_path, operators):
    today = datetime.now(UTC).date()
    for url in PUBLISHED:
        refresh(tmp_path, url)
    for name in ("bingbot", "PerplexityBot", "Applebot", "ClaudeBot", "Claude-SearchBot", "GPTBot", "Googlebot"):
        assert identities(tmp_path, (name, "192.0.2.1", today), (name, "203.0.113.1", today)) == [
            "verified",
            "impostor",
        ]
    assert identities(tmp_path, ("Claude-User", "203.0.113.1", today), ("BotSpeed", "203.0.113.1", today)) == [
        None,
        None,
    ]


def test_refreshing_an_unchanged_list_keeps_it_fresh(tmp_path, operators):
    today, url = datetime.now(UTC).date(), "http://127.0.0.1/bingbot.json"
    write(tmp_path / f"bingbot.{today - timedelta(400)}.json", [operators])
    assert identities(tmp_path, ("bingbot", "203.0.113.1", today)) == [None]
    refresh(tmp_path, url)
    assert identities(tmp_path, ("bingbot", "203.0.113.1", today)) == ["impostor"]
    assert refresh(tmp_path, url) is None


def test_a_file_that_is_no_list_is_named(tmp_path):
    write(tmp_path / "bingbot.json", ["<html>"])
    with pytest.raises(UserError, match=r"bingbot\.json is not a list of ranges"):
        Ranges(tmp_path)


def test_refresh_keeps_dated_copies_of_good_lists(tmp_path):
    write(tmp_path / "served/bingbot.json", listing("192.0.2.0/24"))
    write(tmp_path / "served/broken.json", ["{}"])
    port, product = free_port(), Product(tmp_path / "workspace")
    good, bad = (f"http://127.0.0.1:{port}/{name}.json" for name in ("bingbot", "broken"))

    with serving(
        [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)], port, cwd=tmp_path / "served"
    ):
        assert "1 list could not be refreshed" in product("ranges", "refresh", bad, good, fails=True).stderr
        assert "has not changed" in product("ranges", "refresh", good).stdout

    [copy] = (product.workspace / "ranges").iterdir()
    assert copy.name.startswith("bingbot.20")
    assert list(Ranges(copy.parent).identities(iter([("bingbot", "192.0.2.9", DAY)]))) == ["verified"]
