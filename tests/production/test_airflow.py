"""Real Airflow runs the DAG on a workspace's second night, and on a night whose training fails."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import date

import pytest

from tests.driving import ROOT, line, write
from tests.submitting import ENVIRONMENT, properties
from tsfinder.demo import day_of_logs, write_sites

pytestmark = pytest.mark.airflow

AIRFLOW = ROOT / ".venv-airflow/bin/airflow"
SETTINGS = "[federated]\nrounds = 2\n[training]\nmin_per_class = 10\n[retention]\ndays = 1\n"
SETTINGS += "[prefetch]\nrounds = 1\nmin_windows = 5\n"
NOTIFIER = """
from pathlib import Path
from airflow.sdk import BaseNotifier

class ToFile(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, file, text):
        super().__init__()
        self.file, self.text = file, text

    def notify(self, context):
        Path(self.file).write_text(self.text)
"""


def airflow_in(folder):
    return ENVIRONMENT | {
        "AIRFLOW_HOME": str(folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "airflow_dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "TSFINDER_RETRIES": "0",
    }


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    subprocess.run([AIRFLOW, "db", "migrate"], env=airflow_in(folder), capture_output=True, check=True)
    return folder / "airflow"


@pytest.fixture
def database(migrated, tmp_path):
    return shutil.copytree(migrated, tmp_path / "airflow", ignore=shutil.ignore_patterns("*.cfg")) / "airflow.db"


def test_the_night_goes_on_after_a_failed_training_and_ends_as_failed(database, tmp_path):
    """In YARN's cluster mode, with a script in place of spark-submit."""
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/submitted\ncase "$*" in *jobs/train.py*) exit 1;; esac\n'
    write(tmp_path / "bin/spark-submit", [script]).chmod(0o755)
    yarn = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
    environment = airflow_in(tmp_path) | {
        "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
        "AIRFLOW_CONN_TSFINDER_SPARK": json.dumps(yarn),
    }

    scheduled = [AIRFLOW, "dags", "test", "tsfinder_nightly", "2026-03-03T03:00:00+00:00"]
    subprocess.run(scheduled, env=environment, capture_output=True, check=False)

    submitted = (tmp_path / "submitted").read_text()
    assert set(re.findall(r"--(?:as-of|until) (\S+)", submitted)) == {"2026-03-02"}
    stages = re.findall(r"--deploy-mode cluster .*jobs/(\w+)\.py", submitted)
    assert stages == ["ingest", "features", "train", "score", "rules", "report", "expire"]
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("SELECT state FROM dag_run").fetchall() == [("failed",)]


def test_the_night_after_a_first_run(database, product, tmp_path):
    write_sites(tmp_path / "logs", days=3, visits=100)
    environment = airflow_in(tmp_path) | {
        "AIRFLOW_CONN_TSFINDER_SPARK": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "TSFINDER_LOGS": f"{tmp_path}/logs/demo-blog/access-{{date}}.log*",
        "TSFINDER_SITE": "blog",
        "TSFINDER_WORKSPACE": str(product.workspace),
        "TSFINDER_CONFIG": str(write(tmp_path / "settings.toml", [SETTINGS])),
        "TSFINDER_SPARK_PROPERTIES": str(properties("local.properties", tmp_path)),
        "TSFINDER_NOTIFIER": "notifying.ToFile",
        "TSFINDER_NOTIFIER_ARGUMENTS": json.dumps({"file": str(tmp_path / "alerts"), "text": "{{ alerts }}"}),
    }

    def airflow(*arguments):
        result = subprocess.run([AIRFLOW, *arguments], env=environment, capture_output=True, text=True, check=False)
        assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]
        return result.stdout

    def days(table):
        return {(row["site"], row["date"]) for row in product.rows(table)}

    write(tmp_path / "airflow/plugins/notifying.py", [NOTIFIER])
    first = (tmp_path / "logs/demo-blog/access-2026-03-02.log", "--site", "blog", "--as-of", "2026-03-02")
    product("run", *first, "--config", environment["TSFINDER_CONFIG"])
    assert days("requests") == days("verdicts") == {("blog", date(2026, 3, 2))}

    swarm = day_of_logs("demo-blog", date(2026, 3, 3), 0, swarm=400)
    write(tmp_path / "logs/demo-blog/access-2026-03-03.log.swarm", swarm)
    write(tmp_path / "logs/demo-blog/access-2026-03-02.log.late", [line(path="/late")])
    environment["TSFINDER_PREFETCH"] = "true"
    airflow("dags", "test", "tsfinder_nightly", "--conf", '{"date": "2026-03-03"}')

    listed = airflow("dags", "list-runs", "tsfinder_nightly", "--output", "plain")
    assert listed.count(" success ") == 1
    assert days("requests") == days("sessions") == days("verdicts") == {("blog", date(2026, 3, 3))}
    assert [len(row["days"]) for row in product.rows("sources")] == [1, 1, 1, 1]
    assert [row["requests"] for row in product.rows("sources") if row["file"].endswith(".late")] == [1]
    assert len(product.rows("verdicts")) == len(product.rows("sessions"))
    assert None not in {row["model_version"] for row in product.rows("verdicts")}
    for stage in ("train", "score"):
        runs = [(run.info.run_name, run.info.status) for run in product.runs(stage)]
        assert runs == [(f"{stage} to 2026-03-02", "FINISHED"), (f"{stage} to 2026-03-03", "FINISHED")]
    assert "promotion/champion_recall" in product.runs("train")[1].data.metrics
    assert "2026-03-03 to 2026-03-03" in (product.workspace / "report.html").read_text()
    assert re.search(r"blog, 2026-03-03: swarm-\w+ is new", (tmp_path / "alerts").read_text())
    assert "google.com" in (product.workspace / "rules/blog.rules.conf").read_text()
    assert [run.info.status for run in product.runs("prefetch train")] == ["FINISHED"]
