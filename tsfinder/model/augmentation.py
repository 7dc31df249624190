"""Random changes to training rows, so that the network does not rely on fields that are often absent or easily forged.

Shapes are named as in network.py.
"""

import math

import torch
from torch import Tensor

from tsfinder import config
from tsfinder.feature_set import ARRIVAL_FEATURES, FEATURE_NAMES, STEP_TRAITS
from tsfinder.model.inputs import LOG_SCALES, UNKNOWN, features_for
from tsfinder.sessions.requests import FETCHED

DIRECT_SHARE = 0.4
"""The share of sessions whose referrers from other sites are removed."""

SEARCHED_SHARE = 0.2
"""The share of sessions that are given a search engine as referrer. Stripped copies have no such referrer, so
without this the network would never see a person who comes from a search with the assets already cached."""

FOLLOWING_SHARE = 0.3
"""Among sessions with no referrer from the site itself, the share that are given such referrers. The declared crawlers
that the network learns from seldom send any, but tools such as wget do."""

HIDDEN_FIELD_SHARE = 0.1
"""The share of sessions in which each optional log field is hidden, so that a missing field is no sign of a crawler."""

_FIELDS = ("referrer", "bytes", "status")
_LINKS = ("followed_share", "visitor_followed_share", "single_node_share", "trees", "widest_tree_share")
_COUNT = LOG_SCALES["count"]


class Augmentation:
    def __init__(self, settings: config.Model, device: str) -> None:
        features = features_for(settings)
        self._arrival = torch.tensor([feature.name in ARRIVAL_FEATURES for feature in features], device=device)
        self._links = torch.tensor([FEATURE_NAMES.index(name) for name in _LINKS], device=device)
        self._is_share = torch.tensor([feature.unit == "share" for feature in features], device=device)
        self._needs = torch.tensor([[float(f.needs == field) for f in features] for field in _FIELDS], device=device)

    def __call__(self, features_BF: Tensor, steps_S: Tensor, session_S: Tensor, forging: bool) -> tuple[Tensor, Tensor]:
        if forging:
            features_BF, steps_S = self.following_links(self.arriving_otherwise(features_BF), steps_S, session_S)
        return self.hiding_fields(features_BF), steps_S

    def hiding_fields(self, features_BF: Tensor) -> Tensor:
        hidden = torch.rand(len(features_BF), len(_FIELDS), device=features_BF.device) < HIDDEN_FIELD_SHARE
        return features_BF.masked_fill(hidden.float() @ self._needs > 0, UNKNOWN)

    def arriving_otherwise(self, features_BF: Tensor) -> Tensor:
        lot = torch.rand_like(features_BF[:, :1])
        direct = (lot < DIRECT_SHARE) & self._arrival & (features_BF > 0)
        searched = (lot >= 1 - SEARCHED_SHARE) & self._arrival & (features_BF == 0)
        one_search = torch.where(self._is_share, 1 / _count(features_BF, "requests")[:, None], math.log1p(1) / _COUNT)
        return torch.where(searched, one_search, features_BF).masked_fill(direct, 0)

    def following_links(self, features_BF: Tensor, steps_S: Tensor, session_S: Tensor) -> tuple[Tensor, Tensor]:
        """In the chosen sessions, gives each request after the first an earlier one as its referrer.

        The shape is random, from a single wide tree to a chain.
        """
        requests = _count(features_BF, "requests")
        unreferred = features_BF[:, FEATURE_NAMES.index("followed_share")] == 0
        chosen_B = unreferred & (requests > 1) & (torch.rand_like(requests) < FOLLOWING_SHARE)
        links = (requests - 1).clamp(min=1)
        trees = (links ** torch.rand_like(links)).round()
        entries = _count(features_BF, "visitor_sessions") / _count(features_BF, "visitor_pages").clamp(min=1)
        values = {
            "followed_share": links / requests,
            "visitor_followed_share": 1 - entries,
            "single_node_share": torch.zeros_like(links),
            "trees": trees.log1p() / _COUNT,
            "widest_tree_share": (links / trees).ceil() / requests,
        }
        linked_BF = features_BF.index_copy(1, self._links, torch.stack([values[name] for name in _LINKS], dim=1))
        chosen_S = chosen_B[session_S]
        chosen_S[: len(chosen_B)] = False  # the first B packed steps are the sessions' first requests
        return (
            torch.where(chosen_B[:, None], linked_BF, features_BF),
            torch.where(chosen_S, steps_S - steps_S % STEP_TRAITS["origin"] + FETCHED, steps_S),
        )


def _count(features_BF: Tensor, name: str) -> Tensor:
    return torch.expm1(features_BF[:, FEATURE_NAMES.index(name)] * _COUNT).round()
