"""Sessions, trees and features the slow and obvious way, and random logs to compare on."""

import random
import statistics
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from itertools import pairwise
from urllib.parse import unquote, urlsplit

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
        request = f'"{self.method} {self.url} HTTP/1.1" {self.status} {self.size or "-"}'
        return f'{self.client} - - [{stamp}] {request} "{self.referrer}" "{self.agent}"\n'


def random_hits(seed, visitors=25):
    """Out of time order, with equal times, gaps of exactly 30 minutes, and sessions past the cut of 180."""
    chance, hits = random.Random(seed), []
    origins = [f"https://{HOST}", f"http://www.{HOST}:8080", "https://www.google.com", "https://other.example"]
    for number in range(visitors):
        client, agent = f"192.0.2.{number // 2}", (BROWSER, GOOGLEBOT)[number % 2]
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
        "gaps": [0, *gaps][:180],
    }
    for kind in ("page", "style", "script", "image", "other"):
        found[f"{kind}_share"] = [KINDS[hit.url] for hit in session].count(kind) / count
    for method in ("GET", "POST", "HEAD"):
        found[f"{method.lower()}_share"] = [hit.method for hit in session].count(method) / count
    for hundreds in (2, 3, 4, 5):
        found[f"status_{hundreds}xx_share"] = [hit.status // 100 for hit in session].count(hundreds) / count
    return found
