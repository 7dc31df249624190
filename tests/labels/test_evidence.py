"""People by evidence, and campaigns."""

from collections import Counter

import pytest

from tests.driving import BROWSER, GOOGLEBOT, line
from tests.parsing import finished_from

SITE, SEARCH = "https://site.example", "https://www.google.com/"


def reader(number, page="/news", client=None, agent=BROWSER, assets=True):
    who = {"client": client or f"240.{number}.0.1", "agent": agent}
    loaded = [line(number, asset, referrer=SITE + page, **who) for asset in ("/s.css", "/i.png") if assets]
    return [line(number, page, **who), *loaded]


def many(count, path, first=0, **options):
    return [line(number, path, client=f"241.{number}.0.1", **options) for number in range(first, first + count)]


READERS = [each for number in range(20) for each in reader(number)]


def outcome(log):
    return Counter((row["label"], row["label_source"], row["campaign"]) for row in finished_from(log).to_pylist())


def test_unlisted_visitors_have_no_label_without_evidence():
    later = line(86400, "/news", client="240.1.0.1")
    assert outcome([*READERS, later, line(), *reader(50, agent="SomeApp/1"), *reader(51, agent=GOOGLEBOT)]) == {
        ("human", "evidence", None): 21,
        (None, "unlisted", None): 2,
        ("crawler", "crawler_user_agents", None): 1,
    }


def test_where_no_assets_are_logged_a_search_is_evidence_and_nothing_is_a_campaign():
    assert outcome([*many(50, "/a"), *many(5, "/b", 50, referrer=SEARCH)]) == {
        (None, "unlisted", None): 50,
        ("human", "evidence", None): 5,
    }


@pytest.mark.parametrize("status", [200, 404])
def test_many_addresses_doing_one_unusual_thing(status):
    botnet = [*many(40, "/anything", status=status), *many(40, "/")]
    assert outcome([*READERS, *botnet])["crawler", "campaign", "GET /anything"] == 40


@pytest.mark.parametrize(
    "visits",
    [
        many(100, "/news"),
        many(100, "/paper.pdf"),
        many(100, "/mistyped", status=404, referrer="https://forum.example/"),
        many(100, "/"),
        many(10, "/anything", status=404),
        many(100, "/old", agent=GOOGLEBOT) + many(2, "/old", 100),
        [each for n in range(100) for each in reader(n, "/timetable", "240.200.0.1", f"{BROWSER}.{n}", assets=False)],
    ],
    ids=[
        "a crowd with warm caches",
        "readers of a document",
        "a broken link",
        "the front page",
        "too few",
        "declared",
        "a campus",
    ],
)
def test_what_is_not_a_campaign(visits):
    assert {campaign for _, _, campaign in outcome([*READERS, *visits])} == {None}


def test_where_readers_arrive_by_search_rendering_alone_is_not_evidence():
    searchers = [
        each for number in range(10) for each in (line(number, "/news", f"240.{number}.0.1", referrer=SEARCH),)
    ]
    assert outcome([*searchers, *READERS]) == {("human", "evidence", None): 10, (None, "unlisted", None): 10}


def test_evidence_does_not_cover_a_scrape():
    scrape = [line(number, f"/{number}", client="240.1.0.1") for number in range(1000)]
    assert outcome([*READERS, *scrape]) == {("human", "evidence", None): 19, (None, "unlisted", None): 1}


@pytest.mark.parametrize(
    ("assets", "referrer", "label"),
    [(False, "https://forum.example/", None), (False, SEARCH, "human"), (True, "https://forum.example/", "human")],
    ids=["in a fleet", "from a search, in a fleet", "on a campus"],
)
def test_a_renderer_is_judged_by_its_neighbours(assets, referrer, label):
    neighbours = [each for number in range(40) for each in reader(number, client=f"242.0.0.{number}", assets=assets)]
    own = [line(50, "/", "242.0.0.99", referrer=referrer), *reader(51, client="242.0.0.99")]
    rows = finished_from([*READERS, *neighbours, *own]).to_pylist()
    assert [row["label"] for row in rows if row["client_ip"] == "242.0.0.99"] == [label]


def test_staff_who_share_their_network_with_monitors_stay_people():
    staff = [each for number in range(25) for each in reader(number, client=f"10.0.0.{number}")]
    probes = [line(hour * 3600, "/", f"10.0.0.{100 + n}", "Probe/1") for n in range(12) for hour in range(24)]
    assert outcome([*staff, *probes])["human", "evidence", None] == 25
