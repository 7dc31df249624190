"""Real servers for tests, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

NGINX = shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin")


def needs(program, name):
    """CI must have it. Elsewhere the test is skipped."""
    return pytest.mark.skipif(not program and not os.environ.get("CI"), reason=f"needs {name}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(holds, seconds=120):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.02)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(command, port, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: listening(port) or process.poll() is not None)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.terminate()
