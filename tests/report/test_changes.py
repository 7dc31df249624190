from datetime import date, timedelta

import pytest

from tsfinder.report.changes import compare
from tsfinder.rules.proposal import Effect, Proposal, Review
from tsfinder.rules.rule import Condition, Load, Rule, RuleSet
from tsfinder.sessions.windows import midnight

DAY = date(2026, 3, 9)
WEEK = range(1, 8)


def load(age, actor, requests, hours=24):
    day = DAY - timedelta(age)
    row = {"date": day, "actor": actor, "verdict": "crawler" if actor else "human", "requests": requests}
    row |= {"bytes": 10 * requests, "server_seconds": None, "peak_minute": midnight(day), "peak_requests": 1}
    return row | {"by_hour": [requests // hours] * hours + [0] * (24 - hours)}


def compared(loads, people=None, proposal=None):
    people = {DAY - timedelta(age): 100 for age in range(9)} | (people or {})
    return compare(loads, people, [], proposal or Proposal(rules=RuleSet(site="blog", date=DAY)), 0.03)


USUAL = [load(age, None, 2400) for age in range(9)]


def test_actors_are_new_grew_or_left():
    before = [load(age, actor, 240) for age in WEEK for actor in ("swarm-grew", "swarm-left", "declared-same")]
    today = [
        load(0, "swarm-new", 4800),
        load(0, "swarm-grew", 480),
        load(0, "declared-same", 264),
        load(0, "tool-a", 5),
    ]

    changes = compared([*USUAL, *before, *today, load(8, "swarm-new", 240)])

    assert [(each.actor, each.change) for each in changes.actors] == [
        (f"swarm-{change}", change) for change in ("new", "grew", "left")
    ]
    assert (changes.day.requests, changes.week_before.requests, changes.days_before) == (7949, 3120, 7)
    assert changes.alerts == ["swarm-new is new, and made 60% of the day's requests."]


def test_a_day_that_has_only_begun_is_not_doubted():
    before = [load(age, actor, 240) for age in WEEK for actor in (None, "swarm-a")]

    changes = compared([*before, load(0, None, 10, hours=1)], {DAY: 2})

    assert (changes.hours, changes.actors, changes.warnings) == (1, [], [])


@pytest.mark.parametrize(
    ("today", "people", "warning"),
    [(2400, 600, "passing for readers"), (240, 100, "logs may be missing"), (2400, 0, "turns readers away")],
)
def test_the_implausible_is_doubted(today, people, warning):
    [said] = compared([*USUAL[1:], load(0, None, today)], {DAY: people}).warnings

    assert warning in said


def test_a_first_day_has_nothing_to_compare_with():
    changes = compared([load(0, "swarm-a", 2400)])

    assert (changes.week_before, changes.actors, changes.alerts) == (None, [], [])


def test_rules_are_added_and_retired_against_those_that_were_proposed():
    def rules(*ids):
        listed = (Rule(id=name, action="challenge", conditions=(), description="", expires=DAY) for name in ids)
        return RuleSet(site="blog", date=DAY, rules=tuple(listed))

    def with_review(were_proposed):
        effect = Effect(stopped=Load(), share_stopped=None, readers_hit=0.2)
        review = Review(rules=rules("old", "kept"), were_proposed=were_proposed, together=effect, each={})
        changes = compared(USUAL, proposal=Proposal(rules=rules("kept", "new"), review=review))
        return [r.id for r in changes.rules_to_add], [r.id for r in changes.rules_to_retire], len(changes.warnings)

    assert with_review(True) == (["new"], ["old"], 1)
    assert with_review(False) == (["kept", "new"], [], 0)


def test_a_rule_with_another_address_is_to_be_added_again():
    def listing(network):
        rule = Rule(
            id="a",
            action="block",
            conditions=(Condition(field="network", values=(network,)),),
            description="",
            expires=DAY,
        )
        return RuleSet(site="blog", date=DAY, rules=(rule,))

    effect = Effect(stopped=Load(), share_stopped=None, readers_hit=0)
    review = Review(rules=listing("203.0.113.1/32"), were_proposed=True, together=effect, each={})

    changes = compared(USUAL, proposal=Proposal(rules=listing("203.0.113.2/32"), review=review))

    assert ([rule.id for rule in changes.rules_to_add], changes.rules_to_retire) == (["a"], [])
