"""A user's mistake is one line that names cause and cure."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.driving import Product, line, write


def one_line(result):
    [message] = result.stderr.splitlines()
    return message


@pytest.fixture
def fresh(tmp_path):
    return Product(tmp_path / "workspace")


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "access.log", [line()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "Give either log files"),
        (["run", "/no/such.log"], "/no/such.log does not exist"),
        (["run", "ftp://host/x"], "Cannot read ftp://"),
        (["run", ".", "--site", "a/b"], "cannot name a site"),
        (["run", __file__, "--set", "labels.file=/no/labels.csv"], "Cannot read labels.file"),
        (["train"], "There is no workspace"),
        (["features", "--config", "/no/settings.toml"], "Cannot read the settings file"),
        (["export", "sessions", "--output", "sessions.xlsx"], "End the name in .csv"),
        (["export", "sessions", "--output", "s.csv", "--since", "2026-03-02", "--until", "2026-03-01"], "is after"),
        (["export", "nginx", "--output", "list", "--since", "2026-03-02"], "takes --as-of"),
        (["export", "sessions", "--output", "o[2]", "--format", "parquet"], "for a glob"),
    ],
)
def test_before_anything_is_created(fresh, arguments, message):
    assert message in one_line(fresh(*arguments, fails=True))
    assert not fresh.workspace.exists()


def test_a_newer_workspace_is_refused(fresh):
    write(fresh.workspace / "workspace.json", ['{"format_version": 99}'])
    assert "format version 99" in one_line(fresh("score", fails=True))


def test_missing_java(fresh, log):
    result = fresh.process("ingest", log, env={"PATH": "/nowhere"})
    assert result.returncode == 1
    assert "Install Java 17" in one_line(result)


def test_a_jar_folder_without_delta(fresh, log, tmp_path):
    assert "has no delta-spark jar" in one_line(fresh.process("ingest", log, "--set", f"spark.jars={tmp_path}"))


def test_unreachable_jars(fresh, log, tmp_path):
    """Spark's resolver is given one repository, an empty folder."""
    resolver = f'<resolvers><ibiblio name="none" m2compatible="true" root="{tmp_path.as_uri()}"/></resolvers>'
    ivy = write(tmp_path / "ivy.xml", [f'<ivysettings><settings defaultResolver="none"/>{resolver}</ivysettings>'])
    write(tmp_path / "spark-defaults.conf", [f"spark.jars.ivySettings {ivy}\n"])
    closed = os.environ | {"SPARK_CONF_DIR": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "TSFINDER_JARS": ""}

    assert "name it in spark.jars" in one_line(fresh.process("ingest", log, env=closed))


def test_jars_come_from_the_setting(fresh, tmp_path):
    for jar in fresh("jars").stdout.strip().split(","):
        shutil.copy(jar, tmp_path)
    listed = fresh("jars", "--set", f"spark.jars={tmp_path}").stdout.strip().split(",")
    assert listed == sorted(map(str, tmp_path.glob("*.jar")))


def test_stages_out_of_order(product, log, tmp_path):
    write(tmp_path / "strangers/notes.txt", ["Nothing here.\n"])
    assert "No access log among 1 file" in product("ingest", tmp_path / "strangers", fails=True).stderr
    assert "tsfinder ingest" in one_line(product("features", fails=True))
    product("ingest", log)
    assert "tsfinder features" in one_line(product("train", fails=True))


def test_help_imports_nothing_heavy():
    program = "import sys, tsfinder.cli; print({'pyspark', 'torch', 'mlflow', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_telemetry_is_off():
    program = "import tsfinder.tracking.store, mlflow.telemetry as t; print(t.get_telemetry_client())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True, env={}) == "None\n"
