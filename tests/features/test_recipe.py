"""The docs' recipe for adding a feature, followed on a copy of the package."""

import re
import shutil
import subprocess
import sys

from tests.driving import ROOT

CHECK = """
import numpy as np
from tests.clients import SPLIT, dataset
from tsfinder.config import Settings
from tsfinder.feature_set import FEATURE_NAMES
from tsfinder.federated.client import detector_step
from tsfinder.model.stored import BUILTIN_STARTER, Model

data, stored = dataset("a", from_evidence=True), Model.load(BUILTIN_STARTER).shared
trained = detector_step(Settings())(stored, stored, 0.01, 0).run(data, SPLIT, None).weights
column = FEATURE_NAMES.index("asset_share")
uses = [weights["head.0.weight"][:, column].any() for weights in (stored, trained)]
print(0.5 < data.inputs.features[:, column].max() <= 1, *uses)
"""


def test_the_new_feature_is_computed_and_a_stored_model_learns_it(tmp_path):
    for package in ("tsfinder", "tests"):
        shutil.copytree(ROOT / package, tmp_path / package)
    declared, computed = re.findall(r"```text\n(.*?)```", (ROOT / "docs/learning.md").read_text(), re.DOTALL)
    for name, opening, addition in (
        ("feature_set.py", r"ADDED_FEATURES = \(\n(    .*\n)+", declared),
        ("features/context.py", r"    values = \{\n", computed),
    ):
        file = tmp_path / "tsfinder" / name
        file.write_text(re.sub(opening, rf"\g<0>{addition}", file.read_text(), count=1))

    done = subprocess.run([sys.executable, "-c", CHECK], cwd=tmp_path, capture_output=True, text=True, check=False)

    assert done.stdout.split() == ["True", "False", "True"], done.stderr
