"""The requests that no rule may hit."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.actors.kinds import MACHINE, WANTED
from tsfinder.columns import distinct_rows, holds
from tsfinder.labels.categories import SEARCH
from tsfinder.labels.evidence import FEED_ENDING
from tsfinder.labels.identity import IMPOSTOR, VERIFIED
from tsfinder.labels.label import HUMAN
from tsfinder.resources import ASSETS, EXTENSIONS, ROBOTS_TXT, kind_of
from tsfinder.rules import matching
from tsfinder.rules.matching import Matcher
from tsfinder.rules.rule import Condition, literal
from tsfinder.rules.sample import Sample

COLUMNS = ("client_ip", "user_agent", "verdict", "identity", "actor", "crawler_name", "crawler_category")
"""What this module reads of the verdicts table."""

_RARE_EXTENSIONS = ("tiff", "tif", "raw", "pgm", "xbm", "bmp")
_ASSETS = tuple(
    f"*.{ending}" for ending in EXTENSIONS if kind_of(f"/.{ending}") in ASSETS and ending not in _RARE_EXTENSIONS
)

_NO_BROWSER = Condition(field="agent", values=("Mozilla/*", "Opera/*"), negated=True)
_ANNOUNCING = ("*bot*", "*spider*", "*crawl*", "*http*", "*google*", "*preview*")
_USUAL_FEEDS = {"*/feed", "*/feed/", "*/feed.xml", "*/rss.xml", "*/atom.xml"}


@dataclass
class Protected:
    """Those of different parts of the verdicts table can be added."""

    bots: set[tuple[str, str]] = field(default_factory=set)
    """The agents and names of search engines, verified crawlers and wanted bots."""
    addresses: set[str] = field(default_factory=set)
    """Those that such a bot or a person has used."""

    @classmethod
    def of(cls, verdicts: pa.Table, addresses: pa.Array) -> Self:
        """Only those `addresses` are looked for."""
        needed = holds(verdicts["crawler_category"], pc.equal, SEARCH) & ~holds(
            verdicts["identity"], pc.equal, IMPOSTOR
        )
        needed |= holds(verdicts["identity"], pc.equal, VERIFIED) | holds(verdicts["actor"], pc.starts_with, WANTED)
        named, _ = distinct_rows(verdicts.select(["user_agent", "crawler_name"]).filter(needed).drop_null())
        used = (needed | holds(verdicts["verdict"], pc.equal, HUMAN)) & holds(
            verdicts["client_ip"], pc.is_in, addresses
        )
        bots = {(row["user_agent"], row["crawler_name"]) for row in named.to_pylist()}
        return cls(bots, set(verdicts["client_ip"].filter(used).to_pylist()))

    def __iadd__(self, other: "Protected") -> Self:
        self.bots |= other.bots
        self.addresses |= other.addresses
        return self


def machines(verdicts: pa.Table) -> list[str]:
    """The addresses of the actors that have only one."""
    return pc.unique(verdicts["client_ip"].filter(holds(verdicts["actor"], pc.starts_with, MACHINE))).to_pylist()


def always_spared(wanted: Sample, allowed: config.Verdicts) -> tuple[Condition, ...]:
    """A page's assets can show no challenge, and a rule that stops the page stops them too."""
    endings = pc.struct_field(pc.extract_regex(wanted.rows["path"], f"(?P<ending>{FEED_ENDING})"), "ending")
    feeds = sorted({f"*{ending.lower()}" for ending in pc.unique(endings).drop_null().to_pylist()} | _USUAL_FEEDS)
    conditions = (
        Condition(field="path", values=(ROBOTS_TXT,)),
        Condition(field="path", values=(*_ASSETS, *feeds), ignore_case=True),
        Condition(field="network", values=tuple(allowed.allow_networks)),
        Condition(field="agent", values=tuple(f"*{literal(text)}*" for text in allowed.allow_agents), ignore_case=True),
    )
    return tuple(condition for condition in conditions if condition.values)


def declared_agents(needed: Iterable[tuple[str, str]]) -> tuple[Condition, ...]:
    """Agents that say they are no browser. `needed` are the agents and names of search engines and wanted bots."""
    pairs = sorted(needed)
    agents = pa.array([agent for agent, _ in pairs], pa.string())
    announcing = Condition(field="agent", values=_ANNOUNCING, ignore_case=True)
    covered = Matcher(pa.table(dict.fromkeys(matching.COLUMNS.values(), agents))).any_of([_NO_BROWSER, announcing])
    others = {
        f"*{literal(name if name and name.lower() in agent.lower() else agent)}*"
        for (agent, name), is_covered in zip(pairs, covered, strict=True)
        if not is_covered
    }
    return _NO_BROWSER, announcing.model_copy(update={"values": (*_ANNOUNCING, *sorted(others))})
