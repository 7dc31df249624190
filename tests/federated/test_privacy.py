import numpy as np
import pytest

from tsfinder.config import Privacy
from tsfinder.config_loading import load_settings
from tsfinder.errors import UserError
from tsfinder.federated.aggregation import robust_mean
from tsfinder.federated.privacy import distance, epsilon, noisy_mean

ZERO = {"w": np.zeros(40_000, np.float32)}


def test_no_client_moves_the_mean_by_more_than_its_share_of_the_clip():
    small, huge = ({"w": ZERO["w"] + step} for step in (0.001, -50))
    without, within = (noisy_mean(updates, ZERO, 4, Privacy(clip=2)) for updates in ([small], [small, huge]))
    assert without["w"] == pytest.approx(0.001 / 4)
    assert distance(within, without) == pytest.approx(2 / 4, rel=1e-4)


def test_the_noise_has_its_scale_and_never_repeats():
    first, second = (noisy_mean([ZERO], ZERO, 4, Privacy(clip=2, noise=3))["w"] for _ in range(2))
    assert first.std() == pytest.approx(3 * 2 / 4, rel=0.05)
    assert (first != second).mean() > 0.99


@pytest.mark.parametrize(("noise", "expected"), [(1, 30.1), (5, 4.2)])
def test_epsilon_is_what_opacus_gives(noise, expected):
    assert epsilon(Privacy(clip=1, noise=noise), 20) == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["privacy.noise=1"], "noise needs clip"),
        (["privacy.secure_aggregation=true", "federated.aggregate=median"], "plain sum"),
    ],
)
def test_settings_that_would_protect_nothing_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        load_settings(None, settings)


@pytest.mark.parametrize(
    ("values", "median", "trimmed"), [([1, 3], 2, 2), ([1, 2, 90], 2, 2), ([-70, 1, 2, 6, 90], 2, 3)]
)
def test_robust_means(values, median, trimmed):
    updates = [{"w": np.float32([value])} for value in values]
    assert [robust_mean(updates, own)["w"][0] for own in (True, False)] == [median, trimmed]
