"""A workspace remembers its settings file, and a quiet command shows its progress."""

import logging
import os
import time

import pytest

from tests.driving import Product, line, write
from tsfinder import Finder
from tsfinder.cli import ticker

SETTINGS = "[ingest]\nlog_format = '%h|%t|%r'\n"


@pytest.fixture
def given(tmp_path):
    product = Product(tmp_path / "workspace")
    product.file = write(tmp_path / "site.toml", [SETTINGS])
    product.log = write(tmp_path / "odd.log", ["192.0.2.1|[02/Mar/2026:00:00:00 +0000]|GET /a HTTP/1.1\n"])
    Finder(product.workspace, config=product.file)
    return product


def test_later_commands_use_the_file_as_it_is_now_and_say_so(given):
    result = given("inspect", given.log)
    assert "1 request" in result.stdout
    assert f"Using the settings in {given.file}" in result.stderr

    given.file.write_text("")
    assert "No access log" in given("inspect", given.log, fails=True).stderr


def test_a_copy_stands_in_when_the_file_is_gone(given):
    given.file.unlink()

    result = given("inspect", given.log)

    assert "1 request" in result.stdout
    assert "is gone" in result.stderr


def test_it_can_be_made_to_forget(given, tmp_path):
    Finder(given.workspace, config=os.devnull)

    assert "settings" not in given("inspect", write(tmp_path / "plain.log", [line()])).stderr


def test_a_quiet_step_shows_its_tasks(spark, monkeypatch, caplog):
    import tsfinder.spark.tables  # noqa: F401 - a command that uses Spark has imported it

    def slow(batches):
        time.sleep(1)
        return batches

    monkeypatch.setattr(ticker, "QUIET_SECONDS", 0.05)
    monkeypatch.setattr(logging.getLogger("tsfinder"), "propagate", True)
    with caplog.at_level(logging.INFO, "tsfinder"), ticker.ticking():
        spark.range(2, numPartitions=2).mapInArrow(slow, "id long").collect()

    assert "0 of 2 tasks" in caplog.text
