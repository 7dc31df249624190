import numpy as np
import pyarrow as pa
import pytest
import torch

from tests.driving import MONDAY
from tsfinder.config import Prefetch
from tsfinder.config_loading import load_settings
from tsfinder.federated.dataset import Split
from tsfinder.prefetch import tasks
from tsfinder.prefetch.elman import INPUTS, OFFSETS, probabilities
from tsfinder.prefetch.outcomes import Outcome
from tsfinder.prefetch.samples import Samples, cut_windows
from tsfinder.prefetch.training import Elman, initial_weights
from tsfinder.resources import EXTENSIONS, TYPES, kind_of, type_of
from tsfinder.schemas import TIME
from tsfinder.sessions.windows import DAY


def samples(sessions, visitors=3):
    """From lists of extensions, one session a day, given in reverse."""
    rows = [
        {"site": "a", "visitor": n % visitors, "source": 0, "offset": step, "path": f"/x.{extension}"}
        | dict.fromkeys(("ts", "start"), pa.scalar(MONDAY + n * DAY, TIME).as_py())
        for n, session in enumerate(sessions)
        for step, extension in enumerate(session)
    ]
    return Samples.of(cut_windows(pa.Table.from_pylist(rows[::-1]), EXTENSIONS))


@pytest.mark.parametrize(
    ("path", "name", "kind"),
    [
        ("/a.PHP;id=1", "web", "page"),
        ("/docs/", "noExtension", "page"),
        ("/v1.2", "noExtension", "page"),
        ("/a.webp", "img", "image"),
        ("/a.woff2", "css", "font"),
        ("/a.tar.gz", "compressed", "other"),
        ("/a.heic", "unknown", "other"),
        (None, "malformed", "other"),
    ],
)
def test_types_and_the_detectors_kinds(path, name, kind):
    assert (type_of(path), kind_of(path)) == (name, kind)


def test_a_setting_changes_both():
    extensions = load_settings(None, ["sessions.extensions.heic=img"]).sessions.all_extensions
    assert (type_of("/a.heic", extensions), kind_of("/a.heic", extensions)) == ("img", "image")


def test_windows_equal_a_plain_loop_and_never_cross_sessions():
    random = np.random.default_rng(0)
    sessions = [list(random.choice(["html", "css", "js", "png"], length)) for length in (9, 10, 3, 25, 1, 12, 9, 9)]

    cut = samples(sessions)

    expected = [(own[n - 9 : n], own[n], n == 9) for own in sessions for n in range(9, len(own))]
    names = np.array(TYPES)
    assert list(zip(names[cut.windows].tolist(), names[cut.targets], cut.opens, strict=True)) == expected


def test_numpy_runs_the_network_that_torch_trains():
    cut, weights, network = samples([["html", "css", "js"] * n for n in (5, 9, 4)]), initial_weights(8, 0), Elman(8)
    network.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    inputs = torch.zeros(len(cut.targets), INPUTS).scatter_(1, torch.tensor(cut.windows + OFFSETS), 1)

    expected = network(inputs[:, None], torch.tensor(cut.opens)[:, None])[:, 0].softmax(1).detach().numpy()

    assert probabilities(weights, cut.windows, cut.opens) == pytest.approx(expected, abs=1e-6)
    assert probabilities(weights, cut.windows, np.ones_like(cut.opens)) != pytest.approx(expected, abs=1e-4)


def test_elman_learns_a_second_order_pattern_and_the_markov_chain_cannot():
    """The next type is the sum of the last two, modulo 3. Alone, the last one says nothing."""
    random, sessions = np.random.default_rng(0), []
    for _ in range(200):
        session = random.integers(3, size=2).tolist()
        while len(session) < 25:
            session.append((session[-1] + session[-2]) % 3)
        sessions.append([("html", "css", "png")[own] for own in session])
    data, split, start = samples(sessions), Split(MONDAY + 140 * DAY, MONDAY + 140 * DAY), initial_weights(32, 0)

    weights = tasks.Train(Prefetch(), "cpu", start, start, 0.03, 0).run(data, split, None).weights
    accuracy = {
        name: own.summary()["accuracy"] for name, own in tasks.Compare(weights, True, 0).run(data, split, None).items()
    }

    assert accuracy["elman"] > 0.99
    assert max(accuracy[name] for name in ("markov", "most_common", "same_as_last")) < 0.5
    assert len(accuracy) == 9


def test_metrics():
    scores = np.zeros((4, len(TYPES)))
    scores[:, :4] = [[4, 3, 2, 1], [4, 3, 2, 1], [3, 4, 2, 1], [4, 3, 2, 1]]
    outcome = Outcome.of(scores, np.array([[0], [0], [0], [0]]), np.array([0, 1, 1, 3]))
    expected = {
        "accuracy": 2 / 4,
        "macro_f1": (1 / 2 + 2 / 3 + 0) / 3,
        "top_3_accuracy": 3 / 4,
        "change_accuracy": 1 / 3,
    }
    assert (outcome + outcome).summary() == pytest.approx(expected)
