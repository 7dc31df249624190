"""From a session's label, its actor and its score to its verdict."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.actors import kinds
from tsfinder.actors.kinds import TOOL, WANTED
from tsfinder.columns import Bools, Floats, distinct, flags, holds, map_distinct
from tsfinder.labels.evidence import SUSPECT_SCORE
from tsfinder.labels.identity import Ranges
from tsfinder.labels.label import AGENT_LISTS, CAMPAIGN, CRAWLER, EVIDENCE, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.logs.addresses import within
from tsfinder.model.scoring import score_by_site
from tsfinder.model.stored import Model, Thresholds
from tsfinder.schemas import SESSIONS, VERDICTS

UNCERTAIN = "uncertain"
ALLOWLIST, DECLARED, GROUP, BEHAVIOUR, NO_BASIS = "allowlist", "declared", "group", "behaviour", "none"

FINDINGS = pa.schema({"score": pa.float64(), "rendered": pa.bool_(), "like_a_reader": pa.bool_()})
"""What a session's features contribute to its verdict."""

SESSION_COLUMNS = [name for name in SESSIONS.schema.names if name not in ("trace", "summary", "membership")]

HABITUAL_SESSIONS = 5
"""A visitor with this many sessions and no request for an asset is no longer assumed to follow other sites' links."""

RENDERING_ODDS = 50
"""For a visitor who has rendered a page, the crawler threshold's odds are multiplied by this. The threshold is set
mostly by people who show no evidence of being human, and is too low for those who show some."""

OWN_WEIGHT = 0.25
"""In a swarm without assets, a score under the threshold takes this share of its log-odds off the group's."""


@dataclass(frozen=True)
class Judge:
    model: Model | None
    version: int | None
    lacks_referrers_or_assets: Collection[str] = ()
    """Sites whose logs show no referrers or no assets. With weights learned at other sites, every reader there
    looks like a crawler. So a high score gives the verdict `crawler` only once the site has personal weights."""
    allowed: config.Verdicts = field(default_factory=config.Verdicts)
    ranges: Ranges | None = None
    behind_proxies: Collection[str] = ()
    """There a reader's visit falls apart over the proxy's addresses. If referrers or assets are lacking too, no score
    convicts, whatever the weights."""

    def findings(self, features: pa.Table) -> pa.Table:
        """FINDINGS, from rows of the features table."""

        def some(name: str) -> Bools:
            return flags(pc.greater(features[name], 0))

        score = score_by_site(features, self.model) if self.model else np.full(len(features), np.nan)
        # When another site embeds or links an image or a document, people's browsers fetch it without any page.
        linked = some("outside_share") & ~some("page_share")
        linked &= ~flags(pc.greater_equal(features["visitor_sessions"], HABITUAL_SESSIONS)) | some("visitor_assets")
        rendered = some("visitor_rendered")
        return pa.table([score, rendered, linked | (some("like_a_browser") & ~rendered)], schema=FINDINGS)

    def verdicts(self, sessions: pa.Table, findings: pa.Table) -> pa.Table:
        """Rows of the verdicts table, from sessions (SESSION_COLUMNS) and their findings, which may be null."""

        def among(column: str, *values: str) -> Bools:
            return holds(sessions[column], pc.is_in, pa.array(values, pa.string()))

        def of_kind(*names: str) -> Bools:
            return holds(sessions["actor"], pc.match_substring_regex, f"^({'|'.join(names)})-")

        model, count, score = self.model, len(sessions), np.asarray(findings["score"])
        sites, codes = distinct(sessions["site"])
        cuts = [model.card.thresholds_for(site) if model else Thresholds() for site in sites]
        human, crawler = np.array([(cut.human, cut.crawler) for cut in cuts]).reshape(-1, 2)[codes].T
        rendered, group_score = flags(findings["rendered"]), np.asarray(pc.fill_null(sessions["group_score"], 0.0))
        by_evidence = bool(model and model.card.network.profile == "default")
        margin = _log_odds(score) - _log_odds(crawler) - np.log(RENDERING_ODDS) * (rendered & by_evidence)
        proven = {*(model.personal if model else ())} - {*self.behind_proxies}
        unproven = [site for site in self.lacks_referrers_or_assets if site not in proven]
        spared = flags(findings["like_a_reader"]) | among("label_source", EVIDENCE) | among("site", *unproven)
        # The network takes whoever renders for a person, so it has no say on the groups that do.
        doubt = OWN_WEIGHT * np.nan_to_num(margin).clip(max=0) * (of_kind(kinds.SWARM) & ~rendered)
        with_group = of_kind(*kinds.BY_GROUP_TEST) & (_log_odds(group_score) + doubt >= _log_odds(kinds.MEMBER_SCORE))
        rules = [
            (is_allowed(sessions, self.allowed), HUMAN, ALLOWLIST),
            (among("label_source", OVERRIDE) & among("label", HUMAN), HUMAN, OVERRIDE),
            (among("label_source", OVERRIDE), CRAWLER, OVERRIDE),
            (among("label_source", *AGENT_LISTS), CRAWLER, DECLARED),
            (among("label_source", ROBOTS_TXT), CRAWLER, ROBOTS_TXT),
            (of_kind(WANTED), CRAWLER, WANTED),
            (among("label_source", CAMPAIGN), CRAWLER, CAMPAIGN),
            (of_kind(TOOL), CRAWLER, TOOL),
            (with_group, CRAWLER, GROUP),
            ((margin >= 0) & ~spared, CRAWLER, BEHAVIOUR),
            (group_score >= SUSPECT_SCORE, UNCERTAIN, GROUP),
            (score <= human, HUMAN, BEHAVIOUR),
            (~np.isnan(score), UNCERTAIN, BEHAVIOUR),
            (np.ones(count, bool), UNCERTAIN, NO_BASIS),
        ]
        conditions, verdicts, bases = zip(*rules, strict=True)
        first = np.argmax(conditions, axis=0)
        decided = {
            "score": pa.array(score, from_pandas=True),
            "verdict": pa.array(verdicts).take(first),
            "basis": pa.array(bases).take(first),
            "identity": self._identities(sessions),
            "model_version": pa.repeat(pa.scalar(self.version, pa.int32()), count),
        }
        return pa.table(
            [decided[n] if n in decided else sessions[n] for n in VERDICTS.schema.names], schema=VERDICTS.schema
        )

    def _identities(self, sessions: pa.Table) -> pa.Array:
        if not self.ranges:
            return pa.nulls(len(sessions), pa.string())
        claims = zip(*sessions.select(["crawler_name", "client_ip", "date"]).to_pydict().values(), strict=True)
        return pa.array(self.ranges.identities(claims), pa.string())


def is_allowed(sessions: pa.Table, settings: config.Verdicts) -> Bools:
    allowed = np.zeros(len(sessions), bool)
    if networks := [ipaddress.ip_network(network) for network in settings.allow_networks]:
        allowed |= flags(map_distinct(sessions["client_ip"], lambda address: within(address, networks), pa.bool_()))
    for text in settings.allow_agents:
        allowed |= flags(pc.match_substring(sessions["user_agent"], text, ignore_case=True))
    return allowed


def vouched_for(sessions: pa.Table, settings: config.Verdicts) -> Bools:
    """The sessions that the user has declared to be people's."""
    overridden = holds(sessions["label_source"], pc.equal, OVERRIDE) & holds(sessions["label"], pc.equal, HUMAN)
    return overridden | is_allowed(sessions, settings)


def _log_odds(chance: Floats | float) -> Floats:
    chance = np.clip(chance, 1e-15, 1 - 1e-15)
    return np.log(chance / (1 - chance))
