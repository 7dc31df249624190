"""What a source says about a visitor."""

from typing import NamedTuple

CRAWLER, HUMAN = "crawler", "human"

OVERRIDE, ROBOTS_TXT, UNLISTED = "override", "robots_txt", "unlisted"
EVIDENCE, CAMPAIGN = "evidence", "campaign"
CRAWLER_USER_AGENTS, COUNTER, BROWSCAP = "crawler_user_agents", "counter", "browscap"
AGENT_LISTS = (CRAWLER_USER_AGENTS, COUNTER, BROWSCAP)


class Label(NamedTuple):
    label: str | None
    source: str | None
    name: str | None = None
    category: str | None = None


UNKNOWN = Label(None, None)
