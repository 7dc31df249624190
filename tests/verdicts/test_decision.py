import numpy as np
import pyarrow as pa
import pytest

from tests.driving import MONDAY
from tsfinder.config import Model as Network
from tsfinder.config import Verdicts
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.model.fitting import initial_weights
from tsfinder.model.stored import Card, Model, Thresholds
from tsfinder.schemas import SESSIONS
from tsfinder.verdicts.decision import Judge

NETWORK = Network(parts="temporal")


def always(log_odds):
    weights = initial_weights(NETWORK, 0)
    return weights | {"head.weight": weights["head.weight"] * 0, "head.bias": np.float32([0, log_odds])}


def verdict(
    model,
    label="human",
    source="unlisted",
    site="a",
    lacks_referrers_or_assets=(),
    features=(),
    session=(),
    proxied=(),
    **allowed,
):
    row = {"site": site, "start": MONDAY, "label": label, "label_source": source}
    row |= {"client_ip": "192.0.2.1", "user_agent": "Our Monitor/1", **dict(session)}
    features = pa.Table.from_pylist(
        [{"site": site, **dict.fromkeys(FEATURE_NAMES, 0.0), **dict(features), "gaps": [0.0], "steps": [0]}]
    )
    sessions = pa.Table.from_pylist([row], SESSIONS.schema)
    judge = Judge(model, 1, lacks_referrers_or_assets, Verdicts(**allowed), behind_proxies=proxied)
    [judged] = judge.verdicts(sessions, judge.findings(features)).to_pylist()
    return judged["verdict"], judged["basis"]


def model(shared, **personal):
    card = Card(network=NETWORK, feature_hash="", seen_until={})
    return Model(card, always(shared), {site: always(odds) for site, odds in personal.items()})


@pytest.mark.parametrize(
    ("odds", "label", "source", "expected"),
    [
        (5, "human", "override", ("human", "override")),
        (-5, "crawler", "override", ("crawler", "override")),
        (-5, "crawler", "counter", ("crawler", "declared")),
        (-5, "crawler", "robots_txt", ("crawler", "robots_txt")),
        (-5, "crawler", "campaign", ("crawler", "campaign")),
        (5, "human", "unlisted", ("crawler", "behaviour")),
        (-5, None, None, ("human", "behaviour")),
        (0, "human", "unlisted", ("uncertain", "behaviour")),
    ],
)
def test_labels_come_before_the_score(odds, label, source, expected):
    assert verdict(model(odds), label, source) == expected


def test_without_a_model_the_unlisted_are_uncertain():
    assert verdict(None) == ("uncertain", "none")


def test_a_site_uses_its_own_weights_and_a_new_site_the_global_ones():
    assert [verdict(model(5, a=-5), site=site)[0] for site in "ab"] == ["human", "crawler"]


def test_other_sites_weights_do_not_convict_where_the_log_lacks_referrers_or_assets():
    assert [verdict(model(5, a=5), site=site, lacks_referrers_or_assets="ab")[0] for site in "ab"] == [
        "crawler",
        "uncertain",
    ]


def test_no_score_convicts_if_such_a_log_is_also_behind_a_proxy():
    assert verdict(model(5, a=5), lacks_referrers_or_assets="a", proxied="a")[0] == "uncertain"
    assert verdict(model(5, a=5), proxied="a")[0] == "crawler"


def test_allowlists_always_win():
    assert verdict(model(5), "crawler", "override", allow_networks=["192.0.2.0/24"]) == ("human", "allowlist")
    assert verdict(model(5), "crawler", "counter", allow_agents=["our monitor"]) == ("human", "allowlist")
    assert verdict(model(5), allow_networks=["192.0.3.0/24"], allow_agents=["other"]) == ("crawler", "behaviour")


def test_a_site_has_its_own_thresholds():
    strict = model(2)
    strict.card.site_thresholds["a"] = Thresholds(crawler=0.99)
    assert [verdict(strict, site=site)[0] for site in "ab"] == ["uncertain", "crawler"]


def test_rendering_takes_a_far_higher_score_and_evidence_any():
    assert [verdict(model(odds), None, features={"visitor_rendered": 1.0})[0] for odds in (4, 6)] == [
        "uncertain",
        "crawler",
    ]
    assert verdict(model(12), "human", "evidence", features={"visitor_rendered": 1.0}) == ("uncertain", "behaviour")


def test_an_image_that_another_site_embeds_is_no_conviction():
    shares = ({"outside_share": 1.0, "page_share": pages} for pages in (0.0, 1.0))
    assert [verdict(model(9), None, features=each)[0] for each in shares] == ["uncertain", "crawler"]


@pytest.mark.parametrize(
    ("actor", "group_score", "odds", "rendered", "expected"),
    [
        ("swarm-1", 0.9, 0, 0, ("crawler", "group")),
        ("swarm-1", 0.9, -5, 0, ("uncertain", "group")),
        ("swarm-1", 0.99, -5, 0, ("crawler", "group")),
        ("swarm-1", 0.9, -9, 1, ("crawler", "group")),
        ("fleet-1", 0.9, -9, 0, ("crawler", "group")),
        (None, 0.6, -9, 0, ("uncertain", "group")),
        (None, 0.6, 5, 0, ("crawler", "behaviour")),
        (None, 0.1, -9, 0, ("human", "behaviour")),
        ("tool-1", 0, -9, 0, ("crawler", "tool")),
        ("wanted-1", 0, -9, 0, ("crawler", "wanted")),
    ],
)
def test_the_group_and_the_score_combine(actor, group_score, odds, rendered, expected):
    session = {"actor": actor, "group_score": group_score}
    assert verdict(model(odds), None, features={"visitor_rendered": rendered}, session=session) == expected


def test_a_group_convicts_without_a_model_but_not_against_the_user():
    session = {"actor": "swarm-1", "group_score": 0.9}
    assert verdict(None, None, session=session) == ("crawler", "group")
    assert verdict(None, "human", "override", session=session) == ("human", "override")


def test_a_browser_that_could_not_render_is_no_conviction():
    assert verdict(model(12), None, features={"like_a_browser": 1.0}) == ("uncertain", "behaviour")


def test_coming_back_for_linked_documents_alone_is_no_excuse():
    habit = {"outside_share": 1.0, "visitor_sessions": 5.0}
    cases = (habit, habit | {"visitor_assets": 1.0})
    assert [verdict(model(9), None, features=each)[0] for each in cases] == ["crawler", "uncertain"]
