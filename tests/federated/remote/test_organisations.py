"""A hub and three sites, each a process with a workspace of its own, over TLS on loopback."""

import json
import os
import re
import shutil
import signal
import ssl
import subprocess
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil
import pytest

from tests.driving import BIN, BROWSER, Product, line, write
from tests.servers import free_port, listening, wait_until
from tsfinder.demo import SITES, write_sites
from tsfinder.feature_set import ADDED_FEATURES
from tsfinder.federated.privacy import distance
from tsfinder.federated.state import State
from tsfinder.model.widths import narrowed

pytestmark = pytest.mark.federation

ADDRESS, AGENT, URL = "198.51.100.231", "MarkerAgent", "/marker-url"
THREE_ROUNDS = ("--set", "federated.rounds=3", "--set", "training.device=cpu")
SECURE = ("--set", "privacy.secure_aggregation=true")


@pytest.fixture(scope="module")
def prepared(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    write_sites(folder / "logs", days=2, visits=150)
    marked = [
        line(n, f"{URL}/{n}", ADDRESS, f"{BROWSER} {AGENT}bot", f"https://{AGENT}.example{URL}") for n in range(20)
    ]
    write(folder / "logs" / SITES[0] / "marked.log", marked)
    hub = Product(folder / "parties/hub")
    hub("federation", "init", "127.0.0.1")
    for name in SITES:
        site = Product(folder / "parties" / name)
        site("ingest", folder / "logs" / name)
        site("features")
        site("federation", "key")
        hub("federation", "enrol", name, site.workspace / "federation/site.pub")
    return folder


@pytest.fixture(scope="module")
def on_spark(prepared, spark):
    """Trained without the added features, as federations are."""
    together = Product(prepared / "together")
    together("ingest", "--sites", prepared / "logs")
    together("features")
    zeros = ", ".join(f"{feature.name} = 0" for feature in ADDED_FEATURES)
    spark.sql(f"UPDATE delta.`{together.workspace}/tables/features` SET {zeros}")
    together("train", *THREE_ROUNDS)
    return together.model(1)


class Parties:
    def __init__(self, folder, stack):
        self.folder, self.port, self._stack = folder, free_port(), stack
        self.hub, self.sites = Product(folder / "hub"), {name: Product(folder / name) for name in SITES}
        self.certificate = self.hub.workspace / "federation/hub.crt"
        self.joining = ("federation", "join", f"127.0.0.1:{self.port}", "--certificate", self.certificate)

    def start_hub(self, *settings):
        process = self._start(self.hub, "federation", "hub", "--port", self.port, *settings)
        wait_until(lambda: listening(self.port) or process.poll() is not None)
        return process

    def join(self, name, *settings):
        return self._start(self.sites[name], *self.joining, "--set", "training.device=cpu", *settings)

    def sent(self, name):
        index = self.sites[name].workspace / "federation/sent.jsonl"
        return [json.loads(row)["content"] for row in index.read_text().split("\n")[:-1]] if index.exists() else []

    def _start(self, product, *arguments):
        output = self.folder / f"{product.workspace.name}.out"
        with output.open("w") as file:
            command = [BIN / "tsfinder", *product.arguments(*arguments)]
            process = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | {"OMP_NUM_THREADS": "1"})
        process.said = output.read_text
        self._stack.callback(kill, process)
        return process


def kill(process):
    if process.poll() is None:
        for each in [*psutil.Process(process.pid).children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def finish(*processes):
    for process in processes:
        assert process.wait(300) == 0, process.said()


@pytest.fixture
def parties(prepared, tmp_path):
    with ExitStack() as stack:
        yield Parties(shutil.copytree(prepared / "parties", tmp_path / "parties"), stack)


@pytest.mark.parametrize("settings", [(), SECURE], ids=["plain", "secure"])
def test_the_weights_are_those_of_spark_mode_and_nothing_from_the_logs_leaves(parties, on_spark, settings):
    finish(parties.start_hub(*THREE_ROUNDS, *settings), *(parties.join(name, *settings) for name in SITES))

    model, first = parties.hub.model(1), parties.sites[SITES[0]]
    assert model.personal == {}
    assert f"It reached {', '.join(SITES)}." in (said := (parties.folder / "hub.out").read_text())
    assert "node_id" not in said
    pairs = [(model.shared, on_spark.shared)]
    pairs += [(site.model(1).personal["default"], on_spark.personal[name]) for name, site in parties.sites.items()]
    for weights, expected in (map(narrowed, pair) for pair in pairs):
        assert distance(weights, expected) < 1e-5 * distance(expected, dict.fromkeys(expected, 0))
    assert distance(*(parties.sites[name].model(1).personal["default"] for name in SITES[:2])) > 0.1
    assert "with model version 1" in first("score").stdout

    [run] = parties.hub.runs("federation")
    kinds = {message["kind"] for message in parties.sent(SITES[0])}
    assert kinds == {"hello", "secure aggregation" if settings else "trained", "done"}
    assert (f"client/{SITES[0]}/train_loss" in run.data.metrics) == (not settings)
    assert 0 < run.data.metrics["validation/personal_loss"] < 1
    assert ADDRESS in {row["client_ip"] for row in first.rows("sessions") if row["label"]}
    places = (parties.hub.workspace, first.workspace / "federation", first.workspace / "artifacts")
    files = [file for place in places for file in place.rglob("*") if file.is_file()]
    for file in (*files, first.workspace / "mlflow.db", parties.folder / "hub.out"):
        assert not re.search(f"{ADDRESS}|{AGENT}|{URL}|3fff:|/articles/".encode(), file.read_bytes()), file


def test_a_site_is_killed_in_a_round_and_the_hub_is_restarted(parties):
    settings = (
        "--set",
        "federated.rounds=9",
        "--set",
        "federated.patience=0",
        "--set",
        "federation.timeout_seconds=15",
    )
    hub, (victim, *others) = parties.start_hub(*settings), map(parties.join, SITES)
    wait_until(lambda: "Round 1 of" in hub.said())
    victim.send_signal(signal.SIGSTOP)
    answered = len(parties.sent(SITES[0]))
    wait_until(lambda: len(parties.sent(SITES[1])) >= answered)
    kill(victim)

    wait_until(lambda: f"left out client {SITES[0]}" in hub.said())
    missed = int(re.search(r"Round (\d+) left out", hub.said())[1])
    checkpoint = parties.hub.workspace / "federation/checkpoint.safetensors"
    wait_until(lambda: State.load(checkpoint).progress.round >= missed)  # or that round would be run again
    kill(hub)
    hub, victim = parties.start_hub(*settings), parties.join(SITES[0])
    finish(hub, victim, *others)

    assert "resuming after round" in hub.said()
    [run] = parties.hub.runs("federation")
    history = parties.hub.store.client.get_metric_history(run.info.run_id, "round/clients")
    clients = {metric.step: metric.value for metric in history}
    assert (run.info.status, sorted(clients), clients[1], min(clients.values()), clients[9]) == (
        "FINISHED",
        [*range(1, 10)],
        3,
        2,
        3,
    )
    assert all(np.isfinite(site.model(1).personal["default"]["head.0.bias"]).all() for site in parties.sites.values())


def test_a_hub_that_gives_up_says_why_and_lets_its_sites_go(parties):
    for name in SITES[1:]:
        parties.hub("federation", "revoke", name)
    hub = parties.start_hub(*SECURE)

    assert "The hub gave up" in parties.sites[SITES[0]](*parties.joining, fails=True).stderr
    assert hub.wait(60) == 1
    assert f"needs two sites that can train, and only {SITES[0]} is here" in hub.said()


def test_a_site_with_few_labels_keeps_its_champion_against_a_worse_model(parties):
    parties.hub("federation", "revoke", SITES[2])
    small, said = parties.sites[SITES[1]], []
    useless = ("--set", "model.width=1", "--set", "federated.learning_rate=1e-9", *THREE_ROUNDS)
    for settings in (("--set", "federated.rounds=10"), useless):
        others = parties.start_hub(*settings), parties.join(SITES[0])
        said.append(small(*parties.joining, "--set", "training.min_per_class=100000").stdout)
        finish(*others)

    assert f"Only {SITES[0]} trained" in others[0].said()
    assert "version 1 is now the champion" in said[0]
    assert "version 2 is not the champion: its recall" in said[1]


def test_strangers_are_refused(parties, tmp_path):
    hub, (unknown, revoked, different) = parties.start_hub(), parties.sites.values()
    shutil.rmtree(unknown.workspace / "federation")
    unknown("federation", "key")
    parties.hub("federation", "revoke", SITES[1])
    different("features", "--set", "sessions.gap_minutes=20")
    impostor = Product(tmp_path / "impostor")
    impostor("federation", "init", "127.0.0.1")

    with httpx.Client(verify=ssl.create_default_context(cafile=parties.certificate), trust_env=False) as client:
        assert client.post(f"https://127.0.0.1:{parties.port}/v1/control/start-run").status_code == 404
    for site in (unknown, revoked):
        assert "refused this site's key" in site(*parties.joining, fails=True).stderr
    not_one = (*parties.joining[:-1], unknown.workspace / "federation/site.pub")
    assert "is not a certificate" in unknown(*not_one, fails=True).stderr
    assert "is no hub. Check --workspace" in Product(tmp_path / "typo")("federation", "hub", fails=True).stderr
    wrong = (*parties.joining[:-1], impostor.workspace / "federation/hub.crt")
    assert "is not the hub of" in different(*wrong, fails=True).stderr
    assert "its features are of another version" in different(*parties.joining, fails=True).stderr
    assert f"Refused {SITES[2]}" in hub.said()


def test_a_site_can_see_what_would_leave_it(parties):
    hello, trained, done = map(json.loads, parties.sites[SITES[0]]("federation", "disclose").stdout.splitlines())

    assert (hello["can_train"], done) == (True, {"kind": "done"})
    assert trained.keys() == {"kind", "sessions", "loss", "validation_losses", "arrays"}
    assert trained["arrays"]["validation"] == [2, 2, 1200]
    assert parties.sent(SITES[0]) == []
