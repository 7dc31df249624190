"""Sessions, trees and features the slow and obvious way, and random logs to compare on."""

import random
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, timezone
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.driving import BROWSER, GOOGLEBOT, MONDAY

HOST = "site.example"
KINDS = {
    **dict.fromkeys(["/", "/a", "/about", "/a%20b", "/a?p=1", "/a?p=2", "/x.php"], "page"),
    "/s.css": "style",
    "/s.js?v=1": "script",
    "/i.PNG": "image",
    "/f.pdf": "other",
}


@dataclass(frozen=True)
class Hit:
    client: str
    agent: str
    time: datetime
    method: str
    url: str
    status: int
    size: int
    referrer: str

    def line(self):
        stamp = self.time.strftime("%d/%b/%Y:%H:%M:%S %z")
        request = f'"{self.method} {self.url} HTTP/1.{int(self.method != "HEAD")}" {self.status} {self.size or "-"}'
        return f'{self.client} - - [{stamp}] {request} "{self.referrer}" "{self.agent}"\n'


def random_hits(seed, visitors=25):
    """Out of time order, with equal times, gaps of exactly 30 minutes, and sessions past the cut of 180."""
    chance, hits = random.Random(seed), []
    origins = [f"https://{HOST}", f"http://www.{HOST}:8080", "https://www.google.com", "https://other.example"]
    for number in range(visitors):
        client, agent = f"240.{number // 16}.{number // 4 % 4}.{number // 2}", (BROWSER, GOOGLEBOT)[number % 2]
        zone = timezone(timedelta(minutes=chance.choice([0, 120, -300, 345])))
        time = MONDAY + timedelta(seconds=chance.randrange(7 * 86400))
        long = number % 10 == 0
        for _ in range(200 if long else chance.choice([1, 2, 5, 30])):
            time += timedelta(seconds=chance.choice([0, 0, 1, 7, 60, 1800] + [1801, 40_000] * (not long)))
            referrer = chance.choice(origins) + chance.choice([*KINDS, "", "/%61", "/a#top", "/a?"])
            method = chance.choice(["GET", "GET", "GET", "POST", "HEAD", "PUT"])
            status, size = chance.choice([200, 200, 304, 404, 500, 101]), chance.choice([0, 10, 123_456])
            url, referrer = chance.choice(list(KINDS)), chance.choice([referrer, referrer, "-"])
            hits.append(Hit(client, agent, time.astimezone(zone), method, url, status, size, referrer))
    chance.shuffle(hits)
    return hits


def with_robots_inside(hits, seed):
    chance = random.Random(seed)
    extra = []
    for session in sessions(hits):
        for before, after in pairwise(session):
            if chance.random() < 0.3:
                time = before.time + timedelta(
                    seconds=chance.randint(0, int((after.time - before.time).total_seconds()))
                )
                extra.append(replace(before, url="/robots.txt", time=time, status=200))
    return hits + extra


def sessions(hits, by_agent=True):
    visitors = defaultdict(list)
    for hit in hits:
        visitors[hit.client, hit.agent if by_agent else ""].append(hit)
    found = []
    for own in visitors.values():
        found.append([])
        for hit in sorted(own, key=lambda hit: hit.time):
            if found[-1] and hit.time - found[-1][-1].time > timedelta(minutes=30):
                found.append([])
            found[-1].append(hit)
    return found


def _resource(url):
    parts = urlsplit(url)
    return unquote(parts.path) or "/", unquote(parts.query)


def parents(session):
    def parent(index):
        referrer = session[index].referrer
        if urlsplit(referrer).hostname in (HOST, f"www.{HOST}"):
            for earlier in reversed(range(index)):
                if _resource(session[earlier].url) == _resource(referrer):
                    return earlier
        return None

    return [parent(index) for index in range(len(session))]


def _is_own(hit):
    return urlsplit(hit.referrer).hostname in (HOST, f"www.{HOST}")


def _is_asset(hit):
    return KINDS[hit.url] in ("style", "script", "image")


def _step(hit, parent):
    kind = ["page", "style", "script", "image", "other"].index(KINDS[hit.url])
    method = ["GET", "POST", "HEAD", "PUT"].index(hit.method)
    origin = 3 if parent is not None else 2 if _is_own(hit) else int(hit.referrer != "-")
    return ((kind * 4 + method) * 5 + hit.status // 100 - 1) * 4 + origin


def stripped(session):
    return [hit if _is_own(hit) else replace(hit, referrer="-") for hit in session if not _is_asset(hit)]


class _Trace:
    def __init__(self, session):
        self.visitor, self.day = (session[0].client, session[0].agent), session[0].time.astimezone(UTC).date()
        self.hits = [hit for hit in session if hit.time.astimezone(UTC).date() == self.day]
        self.pages = [hit for hit in self.hits if not _is_asset(hit)]
        self.rendered = sum(_is_asset(hit) and _is_own(hit) and hit.status < 400 for hit in self.hits) >= 2
        self.searched = any("google" in hit.referrer for hit in self.pages)
        self.url = list(dict.fromkeys((hit.method, hit.url) for hit in self.pages))[:10]
        self.path = [(method, url.partition("?")[0]) for method, url in self.url]

    def nearness(self, other):
        """4 for the same visitor, 3 for the same address, 2 for the same /24, 1 for the same /16."""
        mine, theirs = ((*trace.visitor[0].split("."), trace.visitor[1]) for trace in (self, other))
        return sum(mine[:length] == theirs[:length] for length in (2, 3, 4, 5))


def _share(traces, sign):
    return sum(getattr(trace, sign) for trace in traces) / (len(traces) + 1)


_HABITS = {
    "pages": lambda trace: bool(trace.pages),
    "assets": lambda trace: len(trace.hits) > len(trace.pages),
    "errors": lambda trace: any(hit.status >= 400 for hit in trace.pages),
    "followed": lambda trace: any(map(_is_own, trace.pages)),
    "outside": lambda trace: any(hit.referrer != "-" and not _is_own(hit) for hit in trace.hits),
}


def contexts(every_session, history_days):
    traces = list(map(_Trace, every_session))
    for trace in traces:
        past = [other for other in traces if 0 <= (trace.day - other.day).days <= history_days]
        own = [other for other in past if trace.nearness(other) == 4]
        hits, pages = ([hit for other in own for hit in getattr(other, name)] for name in ("hits", "pages"))
        found = {
            "visitor_sessions": sum(bool(other.pages) for other in own),
            "visitor_days": len({other.day for other in own if other.pages}),
            "visitor_pages": len(pages),
            "visitor_errors_share": sum(hit.status >= 400 for hit in pages) / max(len(pages), 1),
            "visitor_followed_share": sum(map(_is_own, pages)) / max(len(pages), 1),
            "visitor_assets": len(hits) - len(pages),
            "visitor_rendered": sum(other.rendered for other in own),
            "visitor_searched": sum(other.searched for other in own),
            "visitor_outside": sum(hit.referrer != "-" and not _is_own(hit) for hit in hits),
        }
        for nearness, ring in ((3, "address"), (2, "network"), (1, "region")):
            others = [other for other in past if trace.nearness(other) == nearness]
            found[f"{ring}_sessions"] = len(others)
            found |= {f"{ring}_{sign}_share": _share(others, sign) for sign in ("rendered", "searched")}
            for habit, shows in _HABITS.items() if ring != "address" else ():
                found[f"{ring}_{habit}_share"] = sum(map(shows, others)) / (len(others) + 1)
        for kind in ("url", "path"):
            wanting = [
                [other for other in past if other not in own for its in getattr(other, kind) if its == target]
                for target in getattr(trace, kind)
            ]
            shares = [_share(others, "rendered") for others in wanting]
            found |= {
                f"{kind}_sessions": len(wanting[0]) if wanting else None,
                f"{kind}_rendered": sum(other.rendered for other in wanting[0]) if wanting else None,
                f"{kind}_searched_share": _share(wanting[0], "searched") if wanting else None,
                f"{kind}_rendered_share": statistics.fmean(shares) if wanting else None,
                f"{kind}_least_rendered_share": min(shares, default=None),
            }
        yield found


def features(session):
    count = len(session)
    gaps = [(after.time - before.time).total_seconds() for before, after in pairwise(session)]
    tree = parents(session)
    children = [tree.count(index) for index in range(count)]

    def share(holds):
        return sum(map(holds, session)) / count

    found = {
        "mean_gap": statistics.fmean(gaps or [0]),
        "gap_deviation": statistics.pstdev(gaps or [0]),
        "duration": sum(gaps),
        "total_bytes": sum(hit.size for hit in session),
        "other_method_share": share(lambda hit: hit.method not in ("GET", "POST", "HEAD")),
        "weekend_share": share(lambda hit: hit.time.weekday() >= 5),
        "night_share": share(lambda hit: hit.time.hour < 7),
        "work_share": share(lambda hit: 7 <= hit.time.hour < 19),
        "rest_share": share(lambda hit: hit.time.hour >= 19),
        "widest_tree_share": max(children) / count,
        "trees": sum(number > 0 for number in children),
        "single_node_share": sum(tree[index] is None and not children[index] for index in range(count)) / count,
        "requests": count,
        "repeats": count - len({_resource(hit.url) for hit in session}),
        "outside_share": share(lambda hit: hit.referrer != "-" and not _is_own(hit)),
        "followed_share": share(_is_own),
        "front_page_share": share(lambda hit: hit.url == "/"),
        "query_share": share(lambda hit: "?" in hit.url),
        "old_protocol_share": share(lambda hit: hit.method == "HEAD"),
        "not_modified_share": share(lambda hit: hit.status == 304),
        "not_found_share": share(lambda hit: hit.status == 404),
        "steps": [_step(hit, parent) for hit, parent in zip(session, tree, strict=True)][:180],
        "gaps": [0, *gaps][:180],
    }
    for kind in ("page", "style", "script", "image", "other"):
        found[f"{kind}_share"] = [KINDS[hit.url] for hit in session].count(kind) / count
    for method in ("GET", "POST", "HEAD"):
        found[f"{method.lower()}_share"] = [hit.method for hit in session].count(method) / count
    for hundreds in (2, 3, 4, 5):
        found[f"status_{hundreds}xx_share"] = [hit.status // 100 for hit in session].count(hundreds) / count
    return found


def assert_same(row, wanted):
    series = ("gaps", "steps")
    assert [row[name] for name in series] == [wanted[name] for name in series]
    numbers = {name: value for name, value in wanted.items() if name not in series}
    assert {name: row[name] for name in numbers} == pytest.approx(numbers)
