from dataclasses import replace

import numpy as np
import pytest

from tests.clients import SPLIT, LocalClients, dataset, same_weights
from tsfinder.config_loading import load_settings
from tsfinder.errors import UserError
from tsfinder.federated.aggregation import QUANTUM
from tsfinder.federated.client import Failure, detector_step
from tsfinder.federated.dataset import Client
from tsfinder.federated.rounds import run_rounds, site_weights
from tsfinder.federated.state import Snapshot, State, TrainingProgress
from tsfinder.model.fitting import Learner, initial_weights
from tsfinder.model.metrics import ScoreCounts

A, B, C = MEMBERS = [Client(site, None) for site in "abc"]
BIAS = "head.0.bias"


def rounds(clients=None, members=MEMBERS, state=None, **federated):
    assignments = [f"federated.{key}={value}" for key, value in ({"rounds": 3} | federated).items()]
    settings = load_settings(None, [*assignments, "training.device=cpu"])
    start = Snapshot(initial_weights(settings.model, settings.federated.seed))
    return list(
        run_rounds(
            clients or LocalClients(),
            members,
            detector_step(settings),
            settings,
            state or State(TrainingProgress(), start, start),
        )
    )


def test_equation_9_is_a_plain_mean_and_samples_can_weight_it():
    for weighting, resolution in (("equal", QUANTUM), ("samples", 1e-6)):
        [done] = rounds(rounds=1, weighting=weighting)
        shares = [update.samples if weighting == "samples" else 1 for update in done.updates.values()]
        total = sum(share * update.weights[BIAS] for share, update in zip(shares, done.updates.values(), strict=True))
        assert done.state.latest.shared[BIAS] == pytest.approx(total / sum(shares), abs=resolution)


def test_equation_10_and_the_decay_set_the_next_round():
    clients = LocalClients()
    first, _ = rounds(clients, rounds=2, global_share=0.25, learning_rate=0.01, learning_rate_decay=0.5)

    task = clients.calls[1][0][B]

    expected = 0.25 * first.state.latest.shared[BIAS] + 0.75 * first.updates[B].weights[BIAS]
    assert task.start[BIAS] == pytest.approx(expected, abs=1e-6)
    assert task.learning_rate == 0.005


def test_clients_are_drawn_and_keep_their_weights_while_they_sit_out():
    done = rounds(rounds=8, clients_per_round=1, patience=0, seed=1)

    assert [len(each.updates) for each in done] == [1] * 8
    last = {client.name: update.weights for each in done for client, update in each.updates.items()}
    assert last.keys() == {"a", "b", "c"}
    assert all(same_weights(done[-1].state.latest.personal[name], last[name]) for name in last)


def test_one_client_equals_central_training():
    clients, data = LocalClients(), dataset("a")
    done = rounds(clients, [A])
    tasks = [tasks[A] for tasks, _ in clients.calls]
    central = Learner(tasks[0].network, data.inputs, "cpu")
    central.load(tasks[0].start)

    for task in tasks:
        central.fit([data.between(None, SPLIT.train_until)] * 2, data.is_crawler, 256, task.learning_rate, task.seed)

    assert same_weights(done[-1].state.latest.shared, central.weights)


def test_a_checkpoint_keeps_the_best_round_beside_the_latest(tmp_path):
    first, second = (done.state for done in rounds(clients_per_round=2, rounds=2))
    State(second.progress, second.latest, first.latest).save(tmp_path / "checkpoint")

    loaded = State.load(tmp_path / "checkpoint")

    for stored, snapshot in ((loaded.latest, second.latest), (loaded.best, first.latest)):
        assert same_weights(stored.shared, snapshot.shared)
        assert stored.personal.keys() == snapshot.personal.keys()
        assert all(same_weights(stored.personal[name], own) for name, own in snapshot.personal.items())


def test_a_seed_reproduces_a_run_even_across_a_checkpoint(tmp_path):
    whole = rounds(clients_per_round=2, rounds=4)
    whole[1].state.save(tmp_path / "checkpoint")

    resumed = rounds(state=State.load(tmp_path / "checkpoint"), clients_per_round=2, rounds=4)

    assert len(resumed) == 2
    assert resumed[-1].state.progress == whole[-1].state.progress
    assert same_weights(resumed[-1].state.best.shared, whole[-1].state.best.shared)
    assert same_weights(rounds(clients_per_round=2, rounds=4)[-1].state.latest.shared, whole[-1].state.latest.shared)
    assert not same_weights(
        rounds(clients_per_round=2, rounds=4, seed=1)[-1].state.latest.shared, whole[-1].state.latest.shared
    )


def test_early_stopping_keeps_the_best_round_from_min_rounds_on():
    losses = iter([0.5, 3.0, 4.0, 3.5, 1.0])
    one = ScoreCounts.of(np.zeros(1), np.ones(1, bool))
    clients = LocalClients(lambda _, update: replace(update, personal=replace(one, total_loss=next(losses))))

    done = rounds(clients, [A], rounds=5, patience=2, min_rounds=2)

    assert (len(done), done[-1].state.progress.best_round) == (4, 2)
    assert same_weights(done[-1].state.best.shared, done[1].state.latest.shared)


@pytest.mark.parametrize(
    ("bias", "reason"),
    [
        (np.full(64, np.nan, np.float32), "not finite"),
        (np.zeros(3, np.float32), "wrong shapes"),
        (np.full(64, 99, np.float32), "has a norm of"),
    ],
)
def test_a_bad_update_is_refused_and_reported(bias, reason):
    def spoil(client, update):
        return replace(update, weights=update.weights | {BIAS: bias}) if client == B else update

    done = rounds(LocalClients(spoil))

    assert all(reason in each.left_out[B] for each in done)
    assert same_weights(done[-1].state.latest.shared, rounds(members=[A, C])[-1].state.latest.shared)


def test_a_failing_client_is_retried_then_left_out_down_to_a_quorum():
    failures = {B: 1, C: 99}

    def fail(client, update):
        failures[client] = failures.get(client, 0) - 1
        return Failure("out of memory") if failures[client] >= 0 else update

    clients = LocalClients(fail)
    [done] = rounds(clients, rounds=1)

    assert [list(tasks) for tasks, _ in clients.calls] == [[A, B, C], [B, C]]
    assert (list(done.updates), done.left_out) == ([A, B], {C: "out of memory"})
    with pytest.raises(UserError, match=r"Only 2 of 3 .* Client c: out of memory"):
        rounds(clients, quorum=0.9)


def test_a_site_scores_with_the_mean_of_its_clients_that_trained():
    snapshot = Snapshot({"w": np.float32([6])}, {"a/0": {"w": np.float32([1])}, "a/1": {"w": np.float32([3])}})
    assert site_weights(snapshot, [Client("a", 0), Client("a", 1), Client("a", 2), B], 0.25) == {"a": {"w": [3]}}


@pytest.mark.parametrize(("ratio", "expected"), [("1:1", 20), ("1:1.5", 30), ("1:2", 40), ("none", 100)])
def test_balancing_samples_the_commoner_class(ratio, expected):
    data = dataset("a")
    rows = np.concatenate([np.flatnonzero(data.is_crawler)[:20], np.flatnonzero(~data.is_crawler)[:100]])

    kept = data.is_crawler[data.balanced(rows, ratio, seed=0)]

    assert (kept.sum(), (~kept).sum()) == (20, expected)


def test_the_median_withstands_a_client_that_pulls_the_other_way():
    def contrary(client, update):
        return replace(update, weights=update.weights | {BIAS: update.weights[BIAS] + 9}) if client == C else update

    mean, median = (
        rounds(LocalClients(contrary), rounds=1, aggregate=own)[0].state.latest.shared for own in ("mean", "median")
    )
    assert abs(median[BIAS]).max() < 0.5 < 2.5 < mean[BIAS].min()
