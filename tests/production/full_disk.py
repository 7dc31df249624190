"""Runs a night on a small disk in memory, which fills up in each stage. It needs a mount namespace of its own.

unshare --map-root-user --mount python -m tests.production.full_disk WORKSPACE LOGS [OPTION...]
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from tests.driving import Product
from tsfinder.cli import main

ROOM = 8 << 10
"""Bytes left free. It is enough to mark the workspace, but for no table, model or page."""


def night(workspace, logs, options):
    disk = workspace.with_name("disk")
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=True)
    product, ballast = Product(shutil.copytree(workspace, disk / "workspace")), disk / "ballast"
    for stage in (("ingest", logs), ("features",), ("train",), ("score",), ("rules",), ("report",)):
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - ROOM)
        result = CliRunner().invoke(main, product.arguments(*stage, *options), catch_exceptions=False)
        ballast.unlink()
        print(stage[0], result.stderr.splitlines()[-1], flush=True)
        product(*stage, *options)
    shutil.rmtree(workspace)
    shutil.copytree(product.workspace, workspace)


if __name__ == "__main__":
    night(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
