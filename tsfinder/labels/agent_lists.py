"""The crawler-user-agents and COUNTER lists. RE2 matches a whole list in one pass over an agent."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import version
from importlib.resources import files

import crawleruseragents
import re2

from tsfinder.labels.label import COUNTER, CRAWLER, CRAWLER_USER_AGENTS, Label

_CATEGORIES = {"ai-crawler": "ai", "search-engine": "search"}

# COUNTER advises matching without case, but "motor" then lists every Motorola phone. So in a browser's agent
# case counts, except for these words; and the names below, of phones, add-ons and apps, never count.
_BROWSER = re.compile(r"(?:Mozilla|Opera)/(?!.*http).*(?:Gecko|MSIE|Presto|Trident)", re.DOTALL)
_TELLING = ("bot", "spider", "crawl")
_INNOCENT = re.compile(r"(?i:cubot)|Wanadoo|FirePHP|Lightning|baidubrowser|baiduboxapp|Google/google|jp\.co\.yahoo")
_PRODUCT = re.compile(r"[\w.-]+")


def list_versions() -> list[str]:
    return [version("crawler-user-agents"), version("counter-robots")]


def categories() -> set[str]:
    tags = {tag for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for tag in entry.get("tags") or ()}
    return {_CATEGORIES.get(tag, tag) for tag in tags} | {"http-library", "other"}


def known_names() -> dict[str, str]:
    """The category of each name that the list's own examples go by. Any other name is whatever a visitor wrote."""
    agents = (agent for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA for agent in entry["instances"])
    labels = {(own.name, own.category) for own in map(listed, agents) if own and own.source == CRAWLER_USER_AGENTS}
    searching = {(name or "").lower() for name, category in labels if category == "search"}
    return {name: "search" if name.lower() in searching else own for name, own in sorted(labels) if name and own}


@lru_cache(maxsize=200_000)
def listed(agent: str) -> Label | None:
    """The crawler that a list takes this agent for. An agent that is logged as absent is "", which COUNTER lists."""
    if found := _crawler_user_agents().Match(agent):
        entry = crawleruseragents.CRAWLER_USER_AGENTS_DATA[min(found)]
        tags = entry.get("tags") or ["other"]
        tag = "ai-crawler" if "ai-crawler" in tags else tags[0]
        return Label(CRAWLER, CRAWLER_USER_AGENTS, _name(entry["pattern"], agent), _CATEGORIES.get(tag, tag))
    patterns, robots, matcher = _counter()
    agent = _INNOCENT.sub("browser", agent)
    found = matcher.Match(agent) or []
    if found and _BROWSER.match(agent):
        found = [index for index in found if patterns[index] in _TELLING or re2.search(patterns[index], agent)]
    if found:
        category = "other" if all(index < robots for index in found) else "http-library"
        return Label(CRAWLER, COUNTER, _name("(?i)" + patterns[min(found)], agent), category)
    return None


def _name(pattern: str, agent: str) -> str:
    """What the pattern matched, widened to whole words: `bot` in `ExampleBot/2` gives `ExampleBot`."""
    match = re2.search(pattern, agent)
    words = [word for word in _PRODUCT.finditer(agent) if word.end() > match.start() and word.start() < match.end()]
    return agent[words[0].start() : words[-1].end()][:60] if words else "no agent"


@cache
def _crawler_user_agents() -> re2.Set:
    return _compiled([entry["pattern"] for entry in crawleruseragents.CRAWLER_USER_AGENTS_DATA], case_sensitive=True)


@cache
def _counter() -> tuple[list[str], int, re2.Set]:
    """The patterns, how many of them are robots rather than machines, and their matcher."""
    data = files("counter_robots") / "data"
    robots, machines = ((data / name).read_text("utf-8").splitlines() for name in ("robot.txt", "machine.txt"))
    return robots + machines, len(robots), _compiled(robots + machines, case_sensitive=False)


def _compiled(patterns: Sequence[str], case_sensitive: bool) -> re2.Set:
    options = re2.Options()
    options.case_sensitive, options.max_mem = case_sensitive, 64 << 20
    matcher = re2.Set.SearchSet(options)
    for pattern in patterns:
        matcher.Add(pattern)
    matcher.Compile()
    return matcher
