"""A night reads neither the start of an endless session nor the sessions that it looks back on."""

import shutil

import pytest

from tests.driving import Product, line, write

DAY, MONITOR = 86400, "198.51.100.1"


def one_day(number):
    start = number * DAY
    lines = [line(start + n * 1200, "/robots.txt" if start + n == 0 else f"/{n % 5}", MONITOR) for n in range(72)]
    # This visitor's session has no trace until the next day brings its first page.
    lines += [line(start + 60, "/0", "198.51.100.2"), line(start + DAY - 60, "/robots.txt", "198.51.100.2")]
    return [*lines, line(start + 7200, "/1", f"198.51.100.{10 + number}")]


def built(product, name):
    return [row for row in product.rows(name, without=["summary"]) if row["end"].day > 7]


@pytest.fixture(scope="module")
def six_days(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("endless")
    product = Product(folder / "workspace")
    product("ingest", write(folder / "old.log", [each for number in range(6) for each in one_day(number)]))
    product("features")
    return product


def seventh_night(six_days, folder, deleted):
    product = Product(shutil.copytree(six_days.workspace, folder / "copy"))
    for table, condition in deleted.items():
        product.delta(table).delete(condition)
    product("ingest", write(folder / "new.log", one_day(6)))
    product("features")
    return product


def test_without_the_old_rows_it_equals_one_batch(six_days, product, tmp_path):
    product("ingest", write(tmp_path / "all.log", [each for number in range(7) for each in one_day(number)]))
    product("features")
    old = {"requests": "date < '2026-03-05'", "sessions": "requests < 3 AND date < '2026-03-07'"}

    nightly = seventh_night(six_days, tmp_path, old)

    assert built(nightly, "sessions") == built(product, "sessions")
    assert built(nightly, "features") == built(product, "features")
    [monitor] = (row for row in built(nightly, "sessions") if row["client_ip"] == MONITOR)
    assert (monitor["requests"], monitor["label_source"]) == (7 * 72, "robots_txt")


def test_its_summary_goes_when_its_first_requests_expire(six_days, tmp_path):
    expired = Product(shutil.copytree(six_days.workspace, tmp_path / "expired"))
    assert any(row["summary"] for row in expired.rows("sessions"))

    expired("expire", "--set", "retention.days=5")
    nightly = seventh_night(expired, tmp_path, {})

    assert not any(row["summary"] for row in expired.rows("sessions"))
    [monitor] = (row for row in nightly.rows("features") if row["requests"] > 9)
    assert (monitor["requests"], monitor["visitor_sessions"], monitor["visitor_pages"]) == (6 * 72, 1, 72)
