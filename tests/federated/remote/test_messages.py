import pytest

from tests.clients import SPLIT, dataset
from tsfinder.config import Settings
from tsfinder.config_loading import load_settings
from tsfinder.errors import UserError
from tsfinder.federated.remote import messages
from tsfinder.federated.remote.messages import pack
from tsfinder.federated.remote.site import Site
from tsfinder.model.fitting import initial_weights

USUAL = Settings()
PLAN = messages.Plan.of(USUAL, "a1")
SHARED = initial_weights(USUAL.model, 0)


def site(folder, *settings):
    hello = messages.Hello(feature_hash="", profile="default", can_train=True, needs_secure_aggregation=False)
    return Site(hello, dataset("a"), SPLIT, load_settings(None, ["training.device=cpu", *settings]), folder, print)


def train(number):
    return pack(messages.Train(plan=PLAN, round=number, learning_rate=0.005, seed=number), SHARED)


def test_a_round_that_is_asked_for_again_gets_the_same_answer_even_after_a_restart(tmp_path):
    first = site(tmp_path)
    answers = [first.reply(train(number)) for number in (1, 2, 3)]
    assert site(tmp_path).reply(train(2)) == answers[1] != site(tmp_path / "new").reply(train(2))


def test_a_site_that_insists_on_secure_aggregation_sends_no_weights_in_the_clear(tmp_path):
    with pytest.raises(UserError, match="in the clear"):
        site(tmp_path, "privacy.secure_aggregation=true").reply(train(1))


@pytest.mark.parametrize("settings", [["privacy.clip=0.5"], ["privacy.clip=1", "privacy.noise=2"]])
def test_a_site_takes_no_weaker_privacy_than_its_own(tmp_path, settings):
    plan = messages.Plan.of(USUAL.changed(privacy={"clip": 1.0, "noise": 1.0}), "a1")
    asked = pack(messages.Train(plan=plan, round=1, learning_rate=0.005, seed=0), SHARED)

    with pytest.raises(UserError, match="protect less"):
        site(tmp_path, *settings).reply(asked)
    assert messages.unpack(site(tmp_path, "privacy.clip=2").reply(asked)[0])[0].kind == "trained"


def test_global_weights_that_noise_has_ruined_still_get_an_answer(tmp_path):
    ruined = SHARED | {"head.5.weight": SHARED["head.5.weight"] * 1e15}
    reply, _ = site(tmp_path).reply(train(1) | {"arrays": pack(messages.Done(), ruined)["arrays"]})
    assert messages.unpack(reply)[0].validation_losses[1] == 10**9


@pytest.mark.parametrize(
    "packed",
    [
        {},
        {"form": '{"kind": "exec"}', "arrays": b""},
        pack(messages.Done()) | {"arrays": b"junk"},
        pack(messages.Done()) | {"arrays": 10**12},
        pack(messages.Done()) | {"form": '{"kind": "trained", "sessions": 1, "loss": 0, "validation_losses": [-1, 0]}'},
        train(1) | {"form": train(1)["form"].replace('"a1"', '"../../x"')},
    ],
)
def test_anything_else_is_malformed(packed):
    with pytest.raises(ValueError):
        messages.unpack(packed)
