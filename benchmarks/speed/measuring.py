"""Timing whole commands, with the peak memory of all their processes."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

Word = str | Path

_NIGHT = """
import sys
from tsfinder.cli import main
for arguments in (["ingest", *sys.argv[2:]], ["features"], ["score"]):
    main([*arguments, "--workspace", sys.argv[1]], standalone_mode=False)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: int
    """Resident bytes, summed over the process tree, so shared pages count more than once."""


def measure(title: str, *command: Word) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=output, stderr=output) as process:
            while process.returncode is None:
                peak = max(peak, _resident(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        cost = Cost(time.perf_counter() - start, peak)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{title} failed:\n{output.read()[-3000:]}")
    print(f"  {title:<44}{cost.seconds:8.1f} s{cost.peak / 2**30:7.2f} GiB", flush=True)
    return cost


def stage(workspace: Path, name: str, *arguments: Word) -> Cost:
    return measure(f"tsfinder {name}", sys.executable, "-m", "tsfinder", name, *arguments, "--workspace", workspace)


def night(title: str, workspace: Path, *logs: Word) -> Cost:
    """`ingest`, `features` and `score` in one process."""
    return measure(title, sys.executable, "-c", _NIGHT, workspace, *logs)


def with_model(trained: Path, workspace: Path) -> Path:
    """A new workspace that has the model of another, and no tables."""
    shutil.rmtree(workspace, ignore_errors=True)
    return shutil.copytree(trained, workspace, ignore=shutil.ignore_patterns("tables"))


def ratio(title: str, cost: float, yardstick: float) -> None:
    print(f"{title}: {cost / yardstick:.2f}", flush=True)


def _resident(pid: int) -> int:
    total = 0
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total
