"""Timing whole commands, with the peak memory of all their processes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

Word = str | Path


@dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    peak: int = 0
    """Resident bytes, summed over the process tree, so shared pages count more than once."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, max(self.peak, other.peak))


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
