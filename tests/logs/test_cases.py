"""Inputs of kinds that have broken other log tools, through `tsfinder inspect --json`."""

import json
from pathlib import Path

import pytest

from tests.driving import Product, write
from tests.parsing import read

CASES = {case["id"]: case for case in map(json.loads, Path(__file__).with_name("cases.jsonl").read_text().splitlines())}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, tmp_path):
    log = write(tmp_path / "access.log", (line + "\n" for line in case["lines"]))
    config = case.get("config", {})
    options = [argument for key, value in config.items() for argument in ("--set", f"ingest.{key}={json.dumps(value)}")]

    printed = Product(tmp_path / "workspace")("inspect", "--json", log, *options).stdout

    records = [json.loads(line) for line in printed.splitlines()]
    assert [{key: r[key] for key in wanted} for r, wanted in zip(records, case["expected"], strict=True)] == case[
        "expected"
    ]
    tally = read(log, **config).tally
    counts = {"parsed": tally.requests, "rejected": tally.rejects, "directives": tally.directives}
    assert all(counts[key] == count for key, count in case.get("expected_counts", {}).items() if key in counts)
    assert not (tmp_path / "workspace").exists()
