import pytest

from tests import reference
from tests.driving import line
from tests.parsing import features_from, finished_from, sessions_from
from tsfinder.feature_set import PAPER_FEATURES
from tsfinder.resources import EXTENSIONS, kind_of
from tsfinder.sessions.hosts import own_hosts
from tsfinder.sessions.requests import Requests

SITE = "https://site.example"


def only(log_lines, **options):
    [row] = features_from(log_lines, **options).to_pylist()
    return row


def test_there_are_the_papers_26_features():
    assert len(set(PAPER_FEATURES)) == 26


def test_the_papers_worked_example():
    referrers = [None, 1, 1, 1, 2, 2, None, 7, 7, 8, None]
    log = [line(n, f"/r{n}", referrer=f"{SITE}/r{r}" if r else "-") for n, r in enumerate(referrers, 1)]
    sessions = sessions_from(log)

    parents = Requests.of(sessions, lambda _: {"site.example"}, EXTENSIONS).parent

    assert [parent + 1 or None for parent in parents] == referrers
    assert set(parents + 1) - {0} == {1, 2, 7, 8}
    row = only(log)
    assert (row["trees"], row["widest_tree_share"], row["single_node_share"]) == (4, 3 / 11, 1 / 11)


@pytest.mark.parametrize(
    ("fetched", "referrer", "linked"),
    [
        ("/", f"{SITE}/", True),
        ("/", SITE, True),
        ("/a%20b?x=1", "HTTP://WWW.site.example:81/a b?x=%31#top", True),
        ("http://site.example/a", f"{SITE}/a", True),
        ("/a", f"{SITE}/about", False),
        ("/a?x=1", f"{SITE}/a?x=2", False),
        ("/", "https://www.google.com/", False),
        ("/", "android-app://site.example/", False),
    ],
)
def test_which_referrers_name_a_fetched_url(fetched, referrer, linked):
    assert only([line(0, fetched), line(1, "/next", referrer=referrer)])["trees"] == linked


@pytest.mark.parametrize("seed", range(8))
def test_equal_to_the_reference(seed):
    hits = reference.random_hits(seed)
    sessions = reference.sessions(hits)

    found = finished_from((hit.line() for hit in hits), assignments=["sessions.history_days=2"]).to_pylist()

    for row, session, context in zip(found, sessions, reference.contexts(sessions, 2), strict=True):
        reference.assert_same(row, reference.features(session) | context)
        if copy := reference.stripped(session):
            reference.assert_same(row["stripped"], reference.features(copy))
        else:
            assert row["stripped"] is None


def test_a_session_of_robots_txt_alone_has_no_features():
    assert set(only([line(0, "/robots.txt")]).values()) == {None}


def test_what_is_not_logged_is_unknown_rather_than_zero():
    row = only(['192.0.2.1 - - [02/Mar/2026:10:00:00 +0000] "GET / HTTP/1.0" 200 5\n'])
    assert {name for name, value in row.items() if value is None} == {
        "trees",
        "widest_tree_share",
        "single_node_share",
        "outside_share",
        "followed_share",
    }


def test_local_hours_use_the_logs_offset_else_the_sites_zone():
    in_utc = line(3 * 3600)
    assert only([in_utc])["night_share"] == 1
    assert only([in_utc], timezone="Asia/Tokyo")["work_share"] == 1
    assert only([in_utc.replace("+0000", "+0100")], timezone="Asia/Tokyo")["night_share"] == 1


def test_own_hosts_are_those_that_load_styles_else_those_that_link():
    assert own_hosts({"a.example": 500, "b.example": 9, "copy.example": 1}, {"c.example": 900}) == {
        "a.example",
        "b.example",
    }
    assert own_hosts({"google.com": 3}, {"a.example": 9, "forum.example": 1, "bing.com": 50}) == {"a.example"}
    assert own_hosts({}, {}) == set()


@pytest.mark.parametrize(
    ("path", "kind"),
    [("/v1.2", "page"), ("/a.b/c", "page"), ("/x.JSP;id=1.2", "page"), ("/a.min.js", "script"), ("*", "other")],
)
def test_kinds_of_resource(path, kind):
    assert kind_of(path) == kind


def test_a_session_that_opens_with_robots_txt_leaves_no_trace_of_the_next_day():
    other = line(3600, "/x", client="192.0.2.9")
    rows = finished_from([other, line(86395, "/robots.txt"), line(86405, "/x")])
    assert rows["url_sessions"][0].as_py() == 0
