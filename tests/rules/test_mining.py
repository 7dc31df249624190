"""Rules are tried on a later day's requests, drawn afresh."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.driving import BROWSER, GOOGLEBOT
from tests.rules.traffic import DAYS, GOOGLE, LAST_DAY, SITE, mined, readers, request, sample, scrapers, share_met
from tsfinder.config import Settings
from tsfinder.rules.mining import split_days
from tsfinder.rules.proposal import propose
from tsfinder.rules.sample import MOST_ROWS, READER, SCRAPER, WANTED, plan
from tsfinder.rules.sparing import Protected

READERS, LATER_READERS = readers(), readers([DAYS], each_day=4000, seed=9)
SWARM, MACHINE = "swarm-0000000000", "machine-0000000000"

KINDS = {
    "no referrer": (SWARM, {}, "referrer"),
    "a forged search": (SWARM, {"referrer": GOOGLE}, "referrer"),
    "one old agent": (SWARM, {"referrer": GOOGLE, "user_agent": "Mozilla/5.0 (Windows NT 5.1) Chrome/41"}, "agent"),
    "filters": (SWARM, {"path": "/articles/1", "query": lambda c: f"f={c.random()}&sort={c.random()}"}, "query_key"),
    "commits": (SWARM, {"referrer": GOOGLE, "path": lambda c: f"/repo/commit/{c.getrandbits(40):x}"}, "path"),
    "a fleet": ("fleet-0000000000", {"client_ip": lambda c: f"203.0.{c.randrange(256)}.9"}, "network"),
    "an IPv6 fleet": ("fleet-0000000000", {"client_ip": lambda c: f"2001:db8:{c.getrandbits(16):x}::1"}, "network"),
}


def load(age, verdict, actor, requests):
    return {"date": LAST_DAY - timedelta(age), "verdict": verdict, "basis": "", "actor": actor, "requests": requests}


@pytest.mark.parametrize("kind", KINDS)
def test_a_rule_stops_tomorrows_scrapers_and_its_estimate_holds(kind):
    actor, habits, field = KINDS[kind]

    rules = mined(READERS, scrapers(actor, **habits))

    assert [rule.conditions[0].field for rule in rules.rules][:1] == [field] or kind == "a forged search"
    assert share_met(rules, scrapers(actor, [DAYS], seed=5, **habits)) > 0.85
    assert rules.rules[0].actors[actor] > 0.85
    assert rules.readers_hit <= Settings().rules.reader_budget
    assert share_met(rules, LATER_READERS) == pytest.approx(rules.readers_hit, abs=0.012)
    assert {(rule.action, rule.expires) for rule in rules.rules} == {("challenge", LAST_DAY + timedelta(7))}


def test_the_budget_holds_even_if_nothing_is_then_stopped():
    everywhere = scrapers(SWARM, each_day=3000)

    none, little, much = (mined(READERS, everywhere, rules={"reader_budget": share}) for share in (0, 0.025, 0.5))

    assert none.readers_hit == 0 < little.readers_hit <= 0.025 < much.readers_hit
    assert none.share_stopped < little.share_stopped < much.share_stopped


def test_a_few_requests_are_not_worth_any_reader():
    assert mined(READERS, scrapers(SWARM, each_day=5)).rules == ()


def test_readers_are_counted_on_days_that_were_not_mined():
    days = [LAST_DAY - timedelta(age) for age in range(DAYS)][::-1]
    _, known, held_out = split_days(days, LAST_DAY, 7)
    from_the_fleet = readers([days.index(held_out[0])], each_day=6, seed=3)
    fleet = {"client_ip": lambda c: f"203.0.{c.randrange(256)}.9"}

    rules = mined(READERS, [r | {"client_ip": "203.0.1.1"} for r in from_the_fleet], scrapers("fleet-1", **fleet))

    assert sorted([*known, *held_out]) == days
    assert (rules.readers, rules.rules[0].readers_hit) == (606, pytest.approx(6 / 606))


def test_with_one_day_half_the_readers_are_held_out_and_nothing_is_blocked():
    last = [DAYS - 1]
    machine = scrapers(MACHINE, last, client_ip="203.0.113.9")

    rules, among_few = mined(readers(last), machine), mined(readers(last, each_day=20), machine)

    assert (rules.held_out, rules.readers) == ("visitors", pytest.approx(75, abs=15))
    assert [(rule.action, rule.readers_hit) for rule in rules.rules] == [("challenge", 0)]
    assert among_few.readers_hit is None


def test_an_uncertain_visitor_is_part_of_a_reader_and_one_who_mostly_scrapes_is_none():
    sure, unsure, scraping = readers([0], each_day=3)
    machine = scrapers(MACHINE, [0], each_day=2, visitor=scraping["visitor"])

    found = sample([sure, unsure | {"verdict": "uncertain", "score": 0.3, "group_score": 0.75}, scraping], machine)

    assert sorted(found.readers().people) == [0.25, 1]


def test_a_rule_on_one_path_has_no_exception_for_another():
    lost = [row | {"path": "/login"} for row in readers(each_day=1, seed=5)]

    [rule] = mined(READERS, lost, scrapers(SWARM, path="/login", referrer=GOOGLE)).rules

    assert rule.description.startswith("Requests for /login")
    assert "except" not in rule.description


def test_stray_later_lines_do_not_make_the_scrapers_old():
    stray, day = readers([DAYS + 90], each_day=2), LAST_DAY + timedelta(91)
    loads = [load(age, "human", None, 2 if age < 0 else 150) for age in (-91, *range(DAYS))]

    assert plan(loads, day, 7).last_busy_day == LAST_DAY
    assert mined(READERS, stray, scrapers(SWARM), day=day).share_stopped > 0.85


def test_only_a_heavy_address_that_nobody_else_uses_is_blocked():
    heavy, light, shared, private = "203.0.113.1", "203.0.113.2", "203.0.113.3", "10.0.0.1"
    traffic = [
        scrapers(f"{MACHINE}{a}", each_day=20 if a == light else 200, client_ip=a)
        for a in (heavy, light, shared, private)
    ]

    rules = mined(READERS, *traffic, site=replace(SITE, protected=Protected(addresses={shared})))

    listed = {rule.action: rule.conditions[0].values for rule in rules.rules if rule.id.endswith("machines")}
    assert listed == {"block": (f"{heavy}/32",), "challenge": (f"{light}/32", f"{shared}/32")}
    assert share_met(rules, scrapers(MACHINE, client_ip=heavy, user_agent=GOOGLEBOT)) == 1


def test_browsers_and_forms_are_throttled():
    pages = scrapers(SWARM, user_agent=BROWSER)
    assets = [row | {"path": f"/static/{number}.css"} for row in pages for number in range(3)]
    logins = scrapers("campaign-0000000000", method="POST", path="/login", referrer=GOOGLE)

    rules = mined(READERS, pages, assets, logins)

    assert [rule.action for rule in rules.rules] == ["throttle", "throttle"]
    assert share_met(rules, assets) == 0


def test_what_the_site_needs_is_spared():
    chance, preview = random.Random(0), "Mozilla/5.0 (Windows NT 6.1) SkypeUriPreview Preview/0.5"
    feed = request(chance, 0, role=WANTED, path="/articles/499/feed/")
    allowed = {"allow_networks": ("192.0.2.0/24",), "allow_agents": ("our*checker",)}
    site = replace(SITE, protected=Protected(bots={(preview, "SkypeUriPreview"), (GOOGLEBOT, "Googlebot")}))

    rules = mined(READERS, scrapers(SWARM), [feed], site=site, verdicts=allowed)

    def meets(**fields):
        return share_met(rules, [request(chance, DAYS, path="/articles/498") | fields])

    assert meets() == meets(user_agent=f"{BROWSER} our-checker") == 1
    agents = GOOGLEBOT, preview, "Stripe/1.0", f"{BROWSER} Our*Checker", None, f"{BROWSER} (compatible; GoogleOther)"
    assert [meets(user_agent=agent) for agent in agents] == [0] * 6
    assert [meets(path=path) for path in ("/robots.txt", "/other/feed/", "/feed.xml", "/a.PNG")] == [0] * 4
    assert meets(client_ip="192.0.2.77") == 0


def test_a_field_that_is_not_logged_is_no_trait():
    unlogged = {"referrer": None, "user_agent": None, "referrer_logged": False, "agent_logged": False}

    rules = mined([row | unlogged for row in READERS], scrapers(SWARM, each_day=3000, **unlogged))

    assert {condition.field for rule in rules.rules for condition in rule.conditions} <= {"path", "method", "protocol"}


def test_without_agents_a_machine_is_challenged_and_never_blocked():
    machine = scrapers(MACHINE, client_ip="203.0.113.9", user_agent=None, agent_logged=False)

    assert [rule.action for rule in mined(READERS, machine).rules] == ["challenge"]


def test_the_budget_holds_among_a_few_readers():
    last = [DAYS - 1]

    few = readers(last, each_day=15)

    assert share_met(mined(few, scrapers(SWARM, last, each_day=3000), rules={"reader_budget": 0}), few) == 0


def test_a_rule_stays_while_its_requests_are_turned_away_in_no_time():
    refused = scrapers(SWARM, user_agent="Mozilla/refused", response_seconds=0.0)
    served = scrapers("swarm-served", each_day=20, user_agent="Mozilla/served", referrer=GOOGLE, response_seconds=1.0)

    assert share_met(mined(READERS, refused, served), refused) == 1


def test_two_rules_with_other_lists_have_other_ids():
    agents = ["Mozilla/popular"] * 4 + [f"Mozilla/rare {number}" for number in range(10)]
    popular = [row | {"user_agent": agents[0], "path": "/"} for row in readers(each_day=20, seed=3)]
    habits = {
        "referrer": lambda chance: f"http://{chance.randrange(99)}.example/",
        "user_agent": lambda c: c.choice(agents),
    }
    swarm = scrapers(SWARM, path=lambda chance: f"/{chance.randrange(500)}", **habits)

    first, second = mined([row | {"path": row["path"][9:]} for row in READERS], popular, swarm).rules

    assert second.id == f"{first.id}-2"


def test_server_time_decides_between_actors():
    slow = scrapers("swarm-slow", each_day=100, user_agent="Mozilla/slow", response_seconds=2.0)
    many = scrapers("swarm-many", each_day=900, user_agent="Mozilla/many", referrer=GOOGLE, response_seconds=0.01)

    [rule] = mined(READERS, slow, many, rules={"most": 1}).rules

    assert ([*rule.actors], rule.stopped.server_seconds) == (["swarm-slow"], pytest.approx(600))


def test_a_rule_keeps_its_id_and_is_reviewed_on_the_next_day():
    traffic = sample(READERS, scrapers(SWARM))
    replayed = propose(SITE, LAST_DAY, None, Settings(), traffic)
    earlier = mined(READERS, scrapers(SWARM), day=LAST_DAY - timedelta(1))

    proposal = propose(SITE, LAST_DAY, earlier, Settings(), traffic)

    assert [rule.id for rule in proposal.rules.rules] == [rule.id for rule in earlier.rules]
    assert (proposal.review.were_proposed, replayed.review.were_proposed) == (True, False)
    assert proposal.review.together == replayed.review.together
    last_day = [row for row in scrapers(SWARM) if row["date"] == LAST_DAY]
    assert proposal.review.together.share_stopped == pytest.approx(share_met(earlier, last_day))


def test_a_large_site_is_sampled_and_read_only_for_a_week():
    loads = [
        each for age in range(30) for each in (load(age, "human", None, 300_000), load(age, "crawler", SWARM, 50_000))
    ]

    large, small = plan(loads, LAST_DAY, 7), plan([load(age, "human", None, 9) for age in range(99)], LAST_DAY, 7)

    assert (LAST_DAY - large.first_day).days == 8
    assert large.rates == {READER: MOST_ROWS[READER] / 2_700_000, SCRAPER: MOST_ROWS[SCRAPER] / 400_000, WANTED: 1}
    assert ((LAST_DAY - small.first_day).days, set(small.rates.values())) == (62, {1})
