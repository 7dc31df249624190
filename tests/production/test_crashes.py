"""The real process is killed in each stage, or its disk fills up. Run again, it gives a clean run's tables."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.clients import same_weights
from tests.driving import BIN, ROOT, Product, write
from tests.servers import wait_until
from tsfinder.demo import FIRST_DAY, day_of_logs
from tsfinder.errors import FULL_DISK
from tsfinder.federated.state import State
from tsfinder.schemas import TABLES
from tsfinder.sessions.windows import DAY

pytestmark = pytest.mark.production

SETTINGS = ("--set", "federated.rounds=6", "--set", "retention.days=2", "--set", "training.device=cpu")


@contextmanager
def killed_when(product, happened, *arguments):
    """The block runs while the process is frozen at that point."""
    command = [BIN / "tsfinder", *product.arguments(*arguments, *SETTINGS)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            wait_until(lambda: happened() or process.poll() is not None, 300)
            os.killpg(process.pid, signal.SIGSTOP)
            yield
        finally:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
    assert process.returncode == -signal.SIGKILL


def next_commit(product, table):
    version = product.delta(table).version() + 1
    return (product.workspace / f"tables/{table}/_delta_log/{version:020}.json").exists


def everything(product):
    return {table.name: product.rows(table.name) for table in TABLES}


def advice(product):
    return product("changes", "--json").stdout


@pytest.fixture(scope="module")
def night(spark, tmp_path_factory):
    """A workspace that has scored half a line with starter weights, the logs that follow, and a clean run of both."""
    folder = tmp_path_factory.mktemp("night")
    product = Product(folder / "workspace")
    days = ["".join([*day_of_logs("site", FIRST_DAY + number * DAY, 100), "junk\n"]) for number in range(3)]
    logs = folder / "logs"
    write(logs / "0.log", [days[0][: days[0].rindex('"-"') - 2]])
    for stage in (("ingest", logs), ("features",), ("score",)):
        product(*stage)
    for number, text in enumerate(days):
        write(logs / f"{number}.log", [text])
    clean = Product(shutil.copytree(product.workspace, folder / "clean"))
    clean("run", logs, *SETTINGS)
    return product.workspace, logs, clean


def test_a_full_disk_in_each_stage_of_a_run(night, tmp_path):
    start, logs, clean = night
    unshare = ["unshare", "--map-root-user", "--mount"]
    mount = [*unshare, "mount", "-t", "tmpfs", "tmpfs", tmp_path]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("This machine allows no private mounts")
    product = Product(shutil.copytree(start, tmp_path / "workspace"))

    command = [*unshare, sys.executable, "-m", "tests.production.full_disk", product.workspace, logs, *SETTINGS]
    failures = subprocess.check_output(command, cwd=ROOT, text=True, timeout=600).splitlines()

    stages = ("ingest", "features", "train", "score", "rules", "report")
    assert set(failures) == {f"{stage} Error: {FULL_DISK}" for stage in stages}
    assert everything(product) == everything(clean)
    assert same_weights(product.model(2).personal["default"], clean.model(2).personal["default"])
    assert advice(product) == advice(clean)


def test_a_kill_in_every_stage(night, tmp_path):
    start, logs, clean = night
    product = Product(shutil.copytree(start, tmp_path / "workspace"))
    expected = everything(clean)

    with killed_when(product, next_commit(product, "requests"), "ingest", logs):
        assert "Another tsfinder is writing" in product("features", fails=True).stderr
    with killed_when(product, next_commit(product, "sources"), "ingest", logs):
        assert product.rows("requests") != expected["requests"]  # the half-written line is still there
    product("ingest", logs)

    with killed_when(product, next_commit(product, "features"), "features"):
        assert product.rows("sessions") != expected["sessions"]
    product("features")

    checkpoint = product.workspace / "checkpoint.safetensors"
    with killed_when(product, lambda: checkpoint.exists() and State.load(checkpoint).progress.round >= 2, "train"):
        pass
    assert "resuming after round" in product("train", *SETTINGS).stderr
    [run] = product.runs("train")
    history = product.store.client.get_metric_history(run.info.run_id, "round/train_loss")
    assert (run.info.status, sorted(metric.step for metric in history)) == ("FINISHED", [1, 2, 3, 4, 5, 6])
    assert same_weights(product.model(2).personal["default"], clean.model(2).personal["default"])

    files = product.workspace / "tables/verdicts/site=default"
    before = set(files.iterdir())
    with killed_when(product, lambda: set(files.iterdir()) != before, "score"):
        assert product.rows("verdicts") != expected["verdicts"]
    product("score")

    with killed_when(product, (product.workspace / f"tables/loads/_delta_log/{0:020}.json").exists, "rules"):
        assert not (product.workspace / "tables/proposals").exists()
    assert advice(product) == advice(clean)

    (product.workspace / "spark.log").unlink()
    with killed_when(
        product, lambda: (log := product.workspace / "spark.log").exists() and log.stat().st_size, "report"
    ):
        pass
    product("report")
    assert everything(product) == expected
    assert (product.workspace / "report.html").read_text() == (clean.workspace / "report.html").read_text()

    with killed_when(product, next_commit(product, "requests"), "expire"):
        pass
    product("expire", *SETTINGS)
    left, actors = everything(product), expected.pop("actors")
    assert 0 < sum(row["requests"] for row in left.pop("actors")) < sum(row["requests"] for row in actors)
    assert left == {
        name: [row for row in rows if name == "sources" or row["date"] > FIRST_DAY] for name, rows in expected.items()
    }
    assert len(list(files.glob("*.parquet"))) == 1
