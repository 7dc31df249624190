"""What an ordinary folder of logs can hold, and must neither lose lines to nor stop at."""

import gzip
import os
from pathlib import Path

import pytest

from tests.driving import Product, line, write
from tests.parsing import read
from tsfinder.errors import UserError
from tsfinder.logs import lines
from tsfinder.logs.locations import find_files, find_sites


def test_requests_after_blocks_of_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK", 50_000)
    error = '2026/03/02 10:00:00 [error] 1#1: open() failed, request: "GET /x HTTP/1.1"\n'
    result = read(write(tmp_path / "log", [error * 2500, line() * 3]))
    assert (result.tally.requests, result.tally.rejects) == (3, 2500)


def test_a_name_that_is_not_utf_8(tmp_path):
    write(tmp_path / "logs" / os.fsdecode(b"caf\xe9.log"), [line()])
    assert "/caf\\xe9.log" in Product(tmp_path / "workspace")("inspect", tmp_path / "logs").stdout


def test_a_closed_folder_is_named_and_the_rest_is_read(tmp_path, monkeypatch, caplog):
    def iterdir(folder, listed=Path.iterdir):  # root may read any folder
        if folder.name == "lost+found":
            raise PermissionError(13, "Permission denied")
        return listed(folder)

    for name in ("lost+found/a.log", "site/a.log"):
        write(tmp_path / name, [line()])
    monkeypatch.setattr(Path, "iterdir", iterdir)

    for place in (str(tmp_path), f"{tmp_path}/*", f"{tmp_path}/*/*.log"):
        assert [file.uri for file in find_files(place)] == [f"{tmp_path}/site/a.log"]
    assert "lost+found was not read: permission denied" in caplog.text
    assert list(find_sites(str(tmp_path))) == ["site"]
    with pytest.raises(UserError, match="Permission denied"):
        find_files(f"{tmp_path}/lost+found")


def test_links_are_followed_to_each_file_once_and_never_upwards(tmp_path):
    for name in ("site/log", "disk/old", "other/log"):
        write(tmp_path / name, [line()])
    links = {"self": ".", "up": "..", "current": "log", "more": "../disk", "loop": "loop", "gone": "nowhere"}
    for name, target in links.items():
        (tmp_path / "site" / name).symlink_to(target)
    assert [file.uri for file in find_files(f"{tmp_path}/site")] == [
        f"{tmp_path}/site/{n}" for n in ("log", "more/old")
    ]


@pytest.mark.parametrize(
    ("old", "new", "reason"), [("/2026:", "/2199:", "more than a year from now"), (" 512 ", f" {'9' * 18} ", "1 TiB")]
)
def test_an_impossible_value_is_rejected(tmp_path, old, new, reason):
    result = read(write(tmp_path / "log", [line(), line().replace(old, new)]))
    assert (len(result.requests), [reason in reject["reason"] for reject in result.rejects]) == (1, [True])


def test_millions_of_junk_lines_are_refused(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(line().encode() + b"x\n" * 2_000_000, 1))
    [skipped] = read(tmp_path).skipped
    assert (skipped.damaged, "too short for a request" in skipped.reason) == (True, True)
