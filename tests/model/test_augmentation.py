"""Changing a session's referrers gives the input that the product computes from a log with those referrers."""

import pytest
import torch

from tests.driving import line
from tests.parsing import finished_from
from tsfinder.config import Model
from tsfinder.model import augmentation
from tsfinder.model.inputs import Inputs

SITE, SEARCH = "https://site.example", "https://www.google.com/"
PAGES = ["/a", "/b", "/c", "/d"]


def visit(*referrers):
    log = [line(second, page, referrer=own) for second, (page, own) in enumerate(zip(PAGES, referrers, strict=True))]
    inputs = Inputs.of(finished_from(log))
    return torch.tensor(inputs.features), torch.tensor(inputs.steps)


@pytest.fixture
def always(monkeypatch):
    def only(name):
        for each in ("DIRECT_SHARE", "SEARCHED_SHARE", "FOLLOWING_SHARE"):
            monkeypatch.setattr(augmentation, each, float(each == name))
        return augmentation.Augmentation(Model(), "cpu")

    return only


def test_an_arrival_is_removed_or_added(always):
    (direct, _), (searched, _) = visit(*"----"), visit(SEARCH, *"---")
    torch.testing.assert_close(always("DIRECT_SHARE").arriving_otherwise(searched), direct)
    torch.testing.assert_close(always("SEARCHED_SHARE").arriving_otherwise(direct), searched)


def test_links_are_followed_in_anything_from_one_tree_to_a_chain(always):
    shapes = [visit("-", *(SITE + page for page in parents)) for parents in (["/a"] * 3, ["/a", "/a", "/b"], PAGES[:3])]
    torch.manual_seed(0)
    seen = set()
    for _ in range(30):
        features, steps = always("FOLLOWING_SHARE").following_links(*visit(*"----"), torch.zeros(4, dtype=torch.long))
        [index] = [n for n, own in enumerate(shapes) if torch.allclose(features, own[0]) and steps.equal(own[1])]
        seen.add(index)
    assert seen == {0, 1, 2}


def test_real_referrers_are_kept(always):
    real = visit("-", SITE + "/a", "-", "-")
    disguised = always("FOLLOWING_SHARE").following_links(*real, torch.zeros(4, dtype=torch.long))
    torch.testing.assert_close(disguised, real)
