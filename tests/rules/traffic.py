"""Samples of judged requests, without Spark."""

import random
from datetime import date, timedelta

import pyarrow as pa

from tests.driving import BROWSER, MONDAY
from tsfinder.config import Settings
from tsfinder.logs.addresses import PRIVATE
from tsfinder.rules.matching import NO_RULE
from tsfinder.rules.mining import Site, mine
from tsfinder.rules.sample import READER, SCRAPER, VERDICT_COLUMNS, Sample
from tsfinder.rules.sparing import Protected
from tsfinder.schemas import REQUESTS, VERDICTS

DAYS = 14
LAST_DAY = date(2026, 3, 2) + timedelta(DAYS - 1)
GOOGLE = "https://www.google.com/"
BROWSERS = [BROWSER.replace("140", str(version)) for version in range(120, 140)]
SITE = Site("blog", LAST_DAY, Protected(), PRIVATE)

_EXTRA = {"visitor": pa.int64(), "role": pa.string(), "weight": pa.float64()}
_JUDGED = [VERDICTS.schema.field(name) for name in VERDICT_COLUMNS]
_SCHEMA = pa.unify_schemas([REQUESTS.schema, pa.schema(_JUDGED), pa.schema(_EXTRA)])


def home(chance):
    return f"{chance.randrange(240, 255)}.{chance.randrange(256)}.{chance.randrange(256)}.{chance.randrange(1, 255)}"


def request(chance, day, **fields):
    moment = MONDAY + timedelta(days=day, seconds=chance.randrange(86_400))
    usual = {"client_ip": home(chance), "user_agent": chance.choice(BROWSERS), "visitor": chance.getrandbits(60)}
    usual |= {"method": "GET", "protocol": "HTTP/1.1", "bytes": 1000, "agent_logged": True, "referrer_logged": True}
    return usual | {"ts": moment, "date": moment.date(), "weight": 1.0} | fields


def readers(days=range(DAYS), each_day=150, seed=0):
    """A third name no referrer. They share a steep curve over 500 articles."""
    chance = random.Random(seed)
    return [
        request(chance, day, role=READER, path=f"/articles/{int(chance.paretovariate(0.8)) % 500}", referrer=referrer)
        | {"verdict": "human"}
        for day in days
        for referrer in chance.choices([None, GOOGLE, GOOGLE], k=each_day)
    ]


def scrapers(actor, days=range(DAYS - 3, DAYS), each_day=600, seed=1, **habits):
    """They walk the articles. A habit is a value, or a function of the random generator."""
    chance = random.Random(seed)
    return [
        request(chance, day, role=SCRAPER, actor=actor, path=f"/articles/{chance.randrange(500)}")
        | {name: habit(chance) if callable(habit) else habit for name, habit in habits.items()}
        for day in days
        for _ in range(each_day)
    ]


def sample(*groups):
    return Sample(pa.Table.from_pylist([row for group in groups for row in group], _SCHEMA))


def mined(*groups, site=SITE, day=LAST_DAY, **sections):
    return mine(site, sample(*groups), day, Settings().changed(**sections))


def share_met(rules, rows):
    return (sample(rows).matcher.first_rules(rules) != NO_RULE).mean()
