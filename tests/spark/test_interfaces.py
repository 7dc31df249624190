"""What Spark Connect lacks stays out of the code. ruff refuses the imports and private members; this, the rest."""

import re

from tests.driving import ROOT

CLASSIC_ONLY = re.compile(r"\.rdd\b|\bsparkContext\b|\b_jvm\b|\b_jsc\b|io\.delta\.kernel|python\.daemon\.module")


def test_only_the_session_module_needs_classic_spark():
    files = (file for folder in ("tsfinder", "jobs", "benchmarks") for file in (ROOT / folder).rglob("*.py"))

    assert [file.name for file in files if CLASSIC_ONLY.search(file.read_text())] == ["session.py"]
