"""Random changes to training rows, so that the network trusts nothing that is easily absent or forged.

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
"""These sessions lose their referrers from other sites."""

SEARCHED_SHARE = 0.2
"""These gain one from a search engine. No stripped copy has any, so a searcher with a warm cache would be unknown."""

FOLLOWING_SHARE = 0.3
"""Of sessions that the site never referred, these gain such referrers. Declared crawlers seldom send any; wget does."""

HIDDEN_FIELD_SHARE = 0.1
"""Each optional log field is hidden from these, so that its absence says nothing."""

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
        """Each request but the first is referred by an earlier one, in anything from one tree to a chain."""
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
        chosen_S[: len(chosen_B)] = False  # packed steps begin with every session's first
        return (
            torch.where(chosen_B[:, None], linked_BF, features_BF),
            torch.where(chosen_S, steps_S - steps_S % STEP_TRAITS["origin"] + FETCHED, steps_S),
        )


def _count(features_BF: Tensor, name: str) -> Tensor:
    return torch.expm1(features_BF[:, FEATURE_NAMES.index(name)] * _COUNT).round()
