"""Installed away from the checkout, the package is whole."""

import site
import subprocess
import sys

import pytest

from tests.driving import QUICK, ROOT

pytestmark = pytest.mark.production


def test_a_wheel_runs_the_demo(tmp_path):
    """Dependencies are borrowed from this environment; its link to the checkout is not."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    subprocess.run([*pip, "--python", python, "install", "--no-deps", *tmp_path.glob("*.whl")], check=True)
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    where = subprocess.check_output(
        [python, "-c", "import tsfinder; print(tsfinder.__file__)"], cwd=tmp_path, text=True
    )

    command = [tmp_path / "env/bin/tsfinder", "demo", *QUICK]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    assert where.startswith(str(packages))
    assert result.returncode == 0, result.stderr
    assert "Verdicts, with model version 1" in result.stdout
    progress = ("Reading", "Building", "Training", "Round", "Scoring", "Counting", "Mining", "Writing")
    assert all(line.startswith(progress) or " so far: " in line for line in result.stderr.splitlines())
    assert "demo-shop" in (tmp_path / "tsfinder-demo/report.html").read_text()
