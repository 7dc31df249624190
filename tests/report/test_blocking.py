"""Who gets on a block list, and what the list says of itself."""

import ipaddress
import json
import re
from datetime import date, timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest

from tsfinder.config_loading import load_settings
from tsfinder.report.block_formats import FORMATS
from tsfinder.report.blocking import Policy
from tsfinder.schemas import VERDICTS

TODAY, BOT = date(2026, 3, 30), "203.0.113.7"
GOOGLE = {"basis": "declared", "crawler_category": "search"}
AI = {"basis": "declared", "crawler_category": "ai"}
PERSON = {"verdict": "human", "basis": "behaviour"}


def session(age=0, **own):
    usual = {"site": "a", "client_ip": BOT, "requests": 1, "verdict": "crawler", "basis": "campaign"}
    return usual | {"date": TODAY - timedelta(age)} | own


def listing(*sessions, categories=(), settings=(), published=(), fetched=TODAY, calibrated="a"):
    ranges = SimpleNamespace(networks=list(map(ipaddress.ip_network, published)), fetched=fetched)
    policy = Policy.of({"a": TODAY}, categories, load_settings(None, settings), ranges, list(calibrated))
    return policy.addresses(pa.Table.from_pylist(sessions, VERDICTS.schema))


@pytest.mark.parametrize(
    ("sessions", "reason"),
    [
        ([session(6)], "campaign"),
        ([session(7)], None),
        ([session(-1)], None),
        ([session(site="b")], None),
        ([session(basis="behaviour", requests=9)], None),
        ([session(day, basis="behaviour", requests=5) for day in (0, 1)], "behaviour"),
        ([session(basis="robots_txt", requests=99)], None),
        ([session(basis="override")], "override"),
        ([session(**AI)], None),
        ([session(**GOOGLE, identity="impostor")], "impostor"),
        ([session(), session(30, verdict="uncertain")], "campaign"),
    ],
)
def test_it_takes_recent_and_strong_evidence(sessions, reason):
    assert listing(*sessions).entries.get(BOT) == reason


@pytest.mark.parametrize(
    ("other", "options", "why"),
    [
        (session(300, site="b", **PERSON), {}, "also used by people"),
        (session(300, **GOOGLE, identity="verified"), {"categories": ("search",)}, "search engines"),
        (session(**GOOGLE), {}, "search engines"),
        (session(**GOOGLE, identity="impostor"), {"fetched": TODAY - timedelta(3)}, "search engines"),
        (session(user_agent="ShopApp/3.2"), {}, "with an agent of their own, as apps have"),
        (session(**AI), {}, "also used by other declared crawlers"),
        (session(verdict="uncertain"), {}, "with uncertain sessions"),
        (session(), {"settings": ["verdicts.allow_networks=203.0.113.0/24"]}, "allowlisted"),
        (session(), {"settings": ["sites.b.ingest.trusted_proxies=203.0.113.7"]}, "proxies"),
        (session(), {"published": ["203.0.113.0/24"]}, "in a crawler operator's published ranges"),
    ],
)
def test_safeguards(other, options, why):
    found = listing(session(), other, **options)
    assert (found.entries, found.spared) == ({}, {why: 1})


def test_other_sites_weights_list_no_one():
    assert listing(session(basis="behaviour", requests=99), calibrated="").entries == {}


def test_only_public_addresses_are_listed():
    clients = ("10.1.1.1", "127.0.0.1", "::1", "host.example", "0.0.0.0", None)
    assert listing(*(session(client_ip=client) for client in clients)).entries == {}


def test_declared_crawlers_are_listed_by_category():
    assert listing(session(**AI, identity="verified"), categories=("ai",), published=[BOT]).entries == {BOT: "declared"}


def test_the_earlier_list_does_not_see_the_last_day():
    new, shared = "203.0.113.8", "203.0.113.9"
    found = listing(
        session(1),
        session(requests=3),
        session(40, verdict="uncertain", requests=7),
        session(client_ip=new, requests=9),
        session(1, client_ip=shared),
        session(client_ip=shared, requests=2, **PERSON),
    )

    assert found.entries.keys() == {BOT, new}
    assert +found.hit == {"crawler": 13, "uncertain": 7}
    assert (+found.foreseen, +found.last_day) == ({"crawler": 3, "human": 2}, {"crawler": 12, "human": 2})


ENTRIES = dict.fromkeys(("2001:db8::1", "203.0.113.5", "203.0.113.4", "203.0.113.6"), "campaign")


def test_cidr_joins_neighbours_without_adding_any():
    assert FORMATS["cidr"](ENTRIES, 7) == ["203.0.113.4/31", "203.0.113.6/32", "2001:db8::1/128"]


def test_crowdsec_follows_the_schema_that_cscli_documents():
    decisions = json.loads("\n".join(FORMATS["crowdsec"](ENTRIES, 2)))
    assert {decision.pop("value") for decision in decisions} == ENTRIES.keys()
    assert decisions == [{"duration": "48h", "reason": "tsfinder/campaign", "scope": "ip", "type": "ban"}] * 4
    assert json.loads("\n".join(FORMATS["crowdsec"]({}, 2))) == []


def test_a_name_cannot_write_rules_of_its_own():
    names = dict.fromkeys(("GPTBot", "x\nAllow: /", "Bad Bot", "*", "a#b"), "ai")
    assert re.findall("^[^#\n].*", "\n".join(FORMATS["robots"](names, 7)), re.MULTILINE) == [
        "User-agent: GPTBot",
        "Disallow: /",
    ]
