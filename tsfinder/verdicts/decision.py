"""From a session's label and score to its verdict."""

import ipaddress
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.columns import Bools, distinct, flags, map_distinct
from tsfinder.features.pace import exceeds_page_rate
from tsfinder.labels.identity import Ranges
from tsfinder.labels.label import AGENT_LISTS, CAMPAIGN, CRAWLER, EVIDENCE, HUMAN, OVERRIDE, ROBOTS_TXT
from tsfinder.logs.addresses import within
from tsfinder.model.scoring import score_by_site
from tsfinder.model.stored import Model, Thresholds
from tsfinder.schemas import SESSIONS, VERDICTS

UNCERTAIN = "uncertain"
ALLOWLIST, DECLARED, BEHAVIOUR, NO_BASIS = "allowlist", "declared", "behaviour", "none"

FINDINGS = pa.schema(
    {"score": pa.float64(), "rendered": pa.bool_(), "linked": pa.bool_(), "exceeds_page_rate": pa.bool_()}
)
"""What a session's features contribute to its verdict."""

SESSION_COLUMNS = [name for name in SESSIONS.schema.names if name not in ("trace", "summary")]

HABITUAL_SESSIONS = 5
"""A visitor with this many sessions and no request for an asset is no longer assumed to follow other sites' links."""

RENDERING_ODDS = 50
"""For a visitor who has rendered a page, the crawler threshold's odds are multiplied by this. The threshold is set
mostly by people who show no evidence of being human, and is too low for those who show some."""


@dataclass(frozen=True)
class Judge:
    model: Model | None
    version: int | None
    lacks_referrers_or_assets: Collection[str] = ()
    """Sites whose logs show no referrers or no assets. With weights learned at other sites, every reader there
    looks like a crawler. So a high score gives the verdict `crawler` only once the site has personal weights."""
    allowed: config.Verdicts = field(default_factory=config.Verdicts)
    ranges: Ranges | None = None

    def findings(self, features: pa.Table) -> pa.Table:
        """FINDINGS, from rows of the features table."""
        score = score_by_site(features, self.model) if self.model else np.full(len(features), np.nan)
        # When another site embeds or links an image or a document, people's browsers fetch it without any page.
        linked = flags(pc.greater(features["outside_share"], 0)) & flags(pc.equal(features["page_share"], 0))
        linked &= ~flags(pc.greater_equal(features["visitor_sessions"], HABITUAL_SESSIONS)) | flags(
            pc.greater(features["visitor_assets"], 0)
        )
        too_fast = exceeds_page_rate(lambda name: np.asarray(features[name]))
        return pa.table([score, pc.greater(features["visitor_rendered"], 0), linked, too_fast], schema=FINDINGS)

    def verdicts(self, sessions: pa.Table, findings: pa.Table) -> pa.Table:
        """Rows of the verdicts table, from sessions (SESSION_COLUMNS) and their findings, which may be null."""
        model, count, score = self.model, len(sessions), np.asarray(findings["score"])
        sites, codes = distinct(sessions["site"])
        cuts = [model.card.thresholds_for(site) if model else Thresholds() for site in sites]
        human, crawler = np.array([(cut.human, cut.crawler) for cut in cuts]).reshape(-1, 2)[codes].T
        if model and model.card.network.profile == "default":
            odds = crawler / np.maximum(1 - crawler, 1e-12) * RENDERING_ODDS
            crawler = np.where(flags(findings["rendered"]), odds / (1 + odds), crawler)
        unproven = [site for site in self.lacks_referrers_or_assets if not model or site not in model.personal]

        def among(column: str, values: Collection[str]) -> Bools:
            return flags(pc.is_in(sessions[column], pa.array(values, pa.string())))

        spared = flags(findings["linked"]) | among("label_source", [EVIDENCE]) | among("site", unproven)
        too_fast = flags(findings["exceeds_page_rate"]) & np.array([cut.pace for cut in cuts], bool)[codes]
        overridden = among("label_source", [OVERRIDE])
        rules = [
            (self._allowed(sessions), HUMAN, ALLOWLIST),
            (overridden & among("label", [HUMAN]), HUMAN, OVERRIDE),
            (overridden, CRAWLER, OVERRIDE),
            (among("label_source", AGENT_LISTS), CRAWLER, DECLARED),
            (among("label_source", [ROBOTS_TXT]), CRAWLER, ROBOTS_TXT),
            (among("label_source", [CAMPAIGN]), CRAWLER, CAMPAIGN),
            (too_fast | ((score >= crawler) & ~spared), CRAWLER, BEHAVIOUR),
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

    def _allowed(self, sessions: pa.Table) -> Bools:
        networks = [ipaddress.ip_network(network) for network in self.allowed.allow_networks]
        allowed = flags(map_distinct(sessions["client_ip"], lambda address: within(address, networks), pa.bool_()))
        for text in self.allowed.allow_agents:
            allowed = allowed | flags(pc.match_substring(sessions["user_agent"], text, ignore_case=True))
        return allowed

    def _identities(self, sessions: pa.Table) -> pa.Array:
        if not self.ranges:
            return pa.nulls(len(sessions), pa.string())
        claims = zip(*sessions.select(["crawler_name", "client_ip", "date"]).to_pydict().values(), strict=True)
        return pa.array(self.ranges.identities(claims), pa.string())
