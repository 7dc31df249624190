"""Secure aggregation between a hub and sites in this process. The older peers are Flower's own two ends."""

import json
import logging
import re
import threading
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions
from types import SimpleNamespace

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import (
    Code,
    FitIns,
    FitRes,
    Parameters,
    Status,
    bytes_to_ndarray,
    ndarray_to_bytes,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
)
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, RECORD_KEY_STATE, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server import LegacyContext
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.supercore.task_identity import TaskIdentity

from tests.driving import ROOT
from tests.servers import free_port
from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.federated.client import Failure
from tsfinder.federated.dataset import Client
from tsfinder.federated.remote import messages
from tsfinder.federated.remote.hub import Sites
from tsfinder.federated.remote.keys import HubKeys, SiteKeys
from tsfinder.federated.remote.link import serving
from tsfinder.federated.remote.node import take_part
from tsfinder.federated.remote.site import Site

SECURE = Settings().changed(privacy={"secure_aggregation": True}, federation={"timeout_seconds": 20})
STRICT = SECURE.changed(federation={"allow_weak_masks": False})
SHARED = {"weights": np.zeros(50, np.float32)}
HELLO = messages.Hello(feature_hash="", profile="default", can_train=True, needs_secure_aggregation=True)
OLD_HELLO = {"kind", "protocol", "feature_hash", "profile", "can_train", "needs_secure_aggregation"}


class FixedSite(Site):
    """Instead of training, it changes every weight by `change`."""

    def __init__(self, change, settings=SECURE):
        super().__init__(HELLO, None, None, settings, None, print)
        self.change = change

    def _summand(self, packed):
        return [np.array([self.change] * 50 + [0.5, 0.5, 1.0])]


class OldSite(FixedSite):
    def __init__(self, change):
        super().__init__(change)
        self._context = Context(0, 0, {}, RecordDict(), {})

    def answer(self, message):
        def fit(request, _context):
            result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters(self._summand(None)), 1, {})
            return Message(fitres_to_recorddict(result, keep_input=False), reply_to=request)

        if RECORD_KEY_CONFIGS in message.content.config_records:
            return secaggplus_mod(message, self._context, fit), False
        return super().answer(message)

    def reply(self, packed):
        answer, last = super().reply(packed)
        return {key: answer[key] for key in ("form", "arrays")}, last


class FaultySite(FixedSite):
    """At one stage it replaces fields of its reply with `spoil(fields)`, or sends none if that gives None."""

    def __init__(self, change, stage, spoil):
        super().__init__(change)
        self.stage, self.spoil = stage, spoil

    def answer(self, message):
        stage = message.content.config_records.get(RECORD_KEY_CONFIGS, {}).get(Key.STAGE)
        reply, last = super().answer(message)
        if stage == self.stage:
            fields = reply.content.config_records[RECORD_KEY_CONFIGS]
            if (spoiled := self.spoil(fields)) is None:
                return None, last
            fields.update(spoiled)
        return reply, last


class DirectLink:
    """Calls the sites, which are named a, b, c and so on."""

    def __init__(self, sites):
        self.sites, self.arrivals, self.run = dict(enumerate(sites, 10)), Counter(), SimpleNamespace(run_id=1)

    def online(self):
        return dict(zip("abcdefg", self.sites, strict=False))

    def knows(self, name):
        return True

    def send_and_receive(self, sent, timeout):
        replies = []
        for message in sent:
            node = message.metadata.dst_node_id
            copy = RecordDict(dict(message.content))
            for name, record in message.content.config_records.items():
                copy[name] = ConfigRecord(dict(record))
            reply, _ = self.sites[node].answer(Message(copy, node, message.metadata.message_type))
            replies += [reply] if reply and reply.has_content() else []
        return replies


@pytest.fixture(autouse=True)
def flower_run(monkeypatch, caplog):
    """Flower's messages need a run. The command line turns off the propagation of warnings."""
    for name in ("_run_id", "_task_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)
    monkeypatch.setattr(logging.getLogger("tsfinder"), "propagate", True)
    caplog.set_level(logging.WARNING, "tsfinder")


def hub_of(link, settings=SECURE):
    return Sites(link, messages.Plan.of(settings, "a1"), "", settings.federation)


def one_round(hub, count):
    """The mean change, and why each site that is not in it was left out."""
    task = SimpleNamespace(shared=SHARED, learning_rate=0.1, seed=0)
    answers = hub.run({Client(name, None): task for name in "abcdefg"[:count]})
    [mean] = {float(v) for a in answers.values() if not isinstance(a, Failure) for v in a.weights["weights"]}
    return mean, {client.name: answer.reason for client, answer in answers.items() if isinstance(answer, Failure)}


def round_of(*sites, settings=SECURE):
    return one_round(hub_of(DirectLink(sites), settings), len(sites))


def round_of_an_old_hub(*sites):
    link, means = DirectLink(sites), []
    strategy = SimpleNamespace(
        configure_fit=lambda *_: [(GridClientProxy(n, link, 1), FitIns(Parameters([], ""), {})) for n in link.sites],
        aggregate_fit=lambda _, results, __: (means.extend(parameters_to_ndarrays(results[0][1].parameters)), {}),
    )
    state = RecordDict({MAIN_CONFIGS_RECORD: ConfigRecord({"current_round": 1}), MAIN_PARAMS_RECORD: ArrayRecord()})
    workflow = SecAggPlusWorkflow(1.0, 1.0, max_weight=1, clipping_range=256.0, quantization_range=2**29)
    workflow(link, LegacyContext(Context(1, 0, {}, state, {}), strategy=strategy))
    return means[0][0]


@pytest.mark.parametrize("changes", [(1, -4), (1, 2, 6), (0.25, 0.5, -200, 255)])
def test_the_mean_is_exact(changes, caplog):
    assert round_of(*(FixedSite(change, STRICT) for change in changes), settings=STRICT) == (np.mean(changes), {})
    assert caplog.messages == []


def test_the_32_bit_seeds_of_a_sites_secrets_do_not_unmask_it(monkeypatch):
    """Every seed that Flower's generator gets is handed to the hub here, as if it had tried them all."""
    seeds, generator, sent = set(), np.random.RandomState, []
    monkeypatch.setattr(np.random, "RandomState", lambda seed: seeds.add(seed) or generator(seed))
    watched = FaultySite(
        3, Stage.COLLECT_MASKED_VECTORS, lambda fields: sent.extend(fields[Key.MASKED_PARAMETERS]) or {}
    )
    assert round_of(watched, FixedSite(1)) == (2, {})

    firsts = [int(generator(seed).randint(0, 2**32 - 1, dtype=np.int64)) for seed in seeds]
    guesses = {
        (int(bytes_to_ndarray(sent[0])[0]) - a + sign * b) % 2**32 for a in firsts for b in firsts for sign in (1, -1)
    }
    assert len(seeds) == 3
    assert 2**29 not in guesses


def test_a_mask_depends_on_every_byte_of_its_secret():
    from tsfinder.federated.remote.masks import strong_mask

    secrets = [bytes(44), b"\1\0\0\0" * 2 + bytes(36), *(bytes(n) + b"\1" + bytes(43 - n) for n in range(44))]
    assert len({strong_mask(secret, 8).tobytes() for secret in secrets}) == len(secrets)


def test_an_old_site_takes_part_and_both_ends_warn_once(caplog):
    hub = hub_of(DirectLink([FixedSite(1), OldSite(5)]))
    assert [one_round(hub, 2) for _ in range(2)] == [(3, {})] * 2
    at_hub, at_site = caplog.messages
    assert "until these sites upgrade TS-Finder: b." in at_hub
    assert "The hub asks for weak masks" in at_site


def test_an_old_hub_reads_a_new_site_which_warns(caplog):
    assert json.loads(FixedSite(1).reply(messages.pack(messages.Greet()))[0]["form"]).keys() == OLD_HELLO
    assert round_of_an_old_hub(FixedSite(1), OldSite(5)) == 3
    assert ["The hub asks for weak masks" in message for message in caplog.messages] == [True]


def test_a_hub_can_forbid_weak_masks():
    old = OldSite(100)
    mean, left_out = round_of(FixedSite(1, STRICT), FixedSite(3, STRICT), old, settings=STRICT)
    assert (mean, list(left_out)) == (2, ["c"])
    assert "it has only weak masks" in old.setback


@pytest.mark.parametrize("run", [round_of, round_of_an_old_hub])
def test_a_site_can_forbid_weak_masks(run):
    strict = FixedSite(1, STRICT)
    with pytest.raises(UserError, match="allow_weak_masks forbids them"):
        run(strict, OldSite(5))
    assert RECORD_KEY_STATE not in strict._masker._context.state


def each(key, spoil):
    return lambda fields: {key: [spoil(value) for value in fields[key]]}


def flipped(value):
    return value[:9] + bytes([value[9] ^ 1]) + value[10:]


BEFORE_UNMASKING = {
    "no keys": (Stage.SETUP, lambda _: None),
    "junk key": (Stage.SETUP, lambda _: {Key.PUBLIC_KEY_1: b"junk"}),
    "number as key": (Stage.SETUP, lambda _: {Key.PUBLIC_KEY_2: 7}),
    "one key twice": (Stage.SETUP, lambda fields: {Key.PUBLIC_KEY_2: fields[Key.PUBLIC_KEY_1]}),
    "no shares": (Stage.SHARE_KEYS, lambda _: None),
    "too few shares": (Stage.SHARE_KEYS, lambda _: {Key.CIPHERTEXT_LIST: []}),
    "text as shares": (Stage.SHARE_KEYS, each(Key.CIPHERTEXT_LIST, str)),
    "junk shares": (Stage.SHARE_KEYS, each(Key.CIPHERTEXT_LIST, lambda _: b"junk")),
    "one junk share": (Stage.SHARE_KEYS, lambda f: {Key.CIPHERTEXT_LIST: [b"junk", *f[Key.CIPHERTEXT_LIST][1:]]}),
    "no vector": (Stage.COLLECT_MASKED_VECTORS, lambda _: None),
    "empty vector": (Stage.COLLECT_MASKED_VECTORS, each(Key.MASKED_PARAMETERS, lambda _: b"")),
    "short vector": (
        Stage.COLLECT_MASKED_VECTORS,
        each(Key.MASKED_PARAMETERS, lambda _: ndarray_to_bytes(np.arange(1))),
    ),
    "blames everyone": (Stage.COLLECT_MASKED_VECTORS, lambda _: {"unreadable": [11, 12]}),
}


@pytest.mark.parametrize(("stage", "spoil"), BEFORE_UNMASKING.values(), ids=BEFORE_UNMASKING)
def test_the_round_goes_on_without_a_faulty_site(stage, spoil):
    mean, left_out = round_of(FaultySite(100, stage, spoil), FixedSite(1), FixedSite(3))
    assert (mean, list(left_out)) == (2, ["a"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda _: None,
        lambda _: {Key.NODE_ID_LIST: [1, 2, 3]},
        each(Key.SHARE_LIST, lambda _: b""),
        each(Key.SHARE_LIST, lambda share: share[:-5]),
        each(Key.SHARE_LIST, lambda share: bytes(4) + share[4:]),
        each(Key.SHARE_LIST, flipped),
    ],
)
def test_the_others_shares_unmask_the_sum_when_one_sites_are_wrong(spoil):
    assert round_of(FaultySite(5, Stage.UNMASK, spoil), FixedSite(1), FixedSite(3)) == (3, {})


def test_a_wrong_share_of_a_dropped_sites_key_is_passed_over():
    dropping = FaultySite(100, Stage.COLLECT_MASKED_VECTORS, lambda _: None)
    wrong = FaultySite(6, Stage.UNMASK, each(Key.SHARE_LIST, lambda share: share[:99] + share[99:][::-1]))
    mean, left_out = round_of(dropping, wrong, *map(FixedSite, (1, 2, 3)))
    assert (mean, list(left_out)) == (3, ["a"])


@pytest.mark.parametrize(
    ("stage", "spoil", "cause"),
    [
        (*BEFORE_UNMASKING["junk key"], "too few sites finished it. Site a: it sent a malformed reply"),
        (*BEFORE_UNMASKING["junk shares"], "too few sites finished it. Site a: its encrypted shares"),
        (Stage.UNMASK, each(Key.SHARE_LIST, flipped), "the masks do not cancel"),
    ],
)
def test_without_enough_good_sites_the_hub_says_why(stage, spoil, cause):
    with pytest.raises(UserError, match=cause):
        round_of(FaultySite(100, stage, spoil), FixedSite(1))


def test_a_round_over_tls_with_an_old_and_a_faulty_site(tmp_path):
    keys, port, threads = HubKeys(tmp_path / "hub"), free_port(), []
    keys.create(("127.0.0.1",))
    sites = {"a": FaultySite(100, *BEFORE_UNMASKING["short vector"]), "b": FixedSite(1), "c": OldSite(3)}
    for name, site in sites.items():
        site_keys = SiteKeys(tmp_path / name)
        site_keys.create()
        keys.enrol(name, site_keys.public)
        arguments = (f"127.0.0.1:{port}", keys.certificate, site_keys.load(), site.answer, 20)
        threads.append(threading.Thread(target=take_part, args=arguments, daemon=True))

    with serving(keys, "127.0.0.1", port) as link:
        hub = hub_of(link)
        for thread in threads:
            thread.start()
        hub.wait_until(lambda: len(hub.trainers) == 3 or not all(thread.is_alive() for thread in threads))
        outcome = one_round(hub, 3)
        hub.dismiss()
    for thread in threads:
        thread.join(20)

    assert outcome == (2, {"a": "it sent a malformed reply in secure aggregation"})


def test_the_extra_declares_what_the_federation_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = [*project["dependencies"], *project["optional-dependencies"]["federation"]]
    sources = "".join(file.read_text() for file in ROOT.glob("tsfinder/federated/remote/*.py"))
    modules, providers = set(re.findall(r"^(?:from|import) (\w+)", sources, re.MULTILINE)), packages_distributions()
    needed = {providers[module][0].lower() for module in modules & providers.keys()} - {"tsfinder"}
    assert "flwr" in needed
    assert needed <= {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}
