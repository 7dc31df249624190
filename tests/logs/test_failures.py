"""A failure of the network or the disk is not a corrupt file."""

import errno
import gzip
import io
import tarfile
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from tests.driving import line, write
from tests.parsing import read
from tsfinder.config import Ingest
from tsfinder.errors import UserError
from tsfinder.logs import locations
from tsfinder.logs.ledger import Ledger
from tsfinder.logs.locations import LogFile, find_files, find_sites
from tsfinder.logs.reader import read_run
from tsfinder.logs.survey import survey_file

LINES = 300
TEXT = "".join(line(n, f"/{n * 7919}") for n in range(LINES)).encode()


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.log", content)
    return file.getvalue()


def tarred(content):
    entry = tarfile.TarInfo("a.log")
    entry.size = len(content)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def parquet():
    row = {"client_ip": "192.0.2.1", "time": "2026-03-02T10:00:00Z", "method": "GET", "status": 200}
    pq.write_table(pa.Table.from_pylist([row | {"path": f"/{n}"} for n in range(LINES)]), file := io.BytesIO())
    return file.getvalue()


PACKED = {
    "plain": TEXT,
    "gzip": gzip.compress(TEXT),
    "zstd": pa.compress(TEXT, "zstd", asbytes=True),
    "zip": zipped(TEXT),
    "tar": tarred(TEXT),
    "zip in gzip": gzip.compress(zipped(TEXT)),
    "parquet": parquet(),
}


class Bucket(BaseHTTPRequestHandler):
    """S3 with one object. A request for which `server.fault(method, first byte)` gives an error gets that."""

    def do_HEAD(self):
        self.answer(None)

    def do_GET(self):
        self.answer(self.headers["Range"].removeprefix("bytes=").split("-"))

    def answer(self, span):
        content, first = self.server.content, int(span[0]) if span else 0
        status, body = (206, content[first : int(span[1]) + 1]) if span else (200, content)
        fault = self.server.fault(self.command, first)
        if isinstance(fault, tuple):
            status, body = fault[0], f"<Error><Code>{fault[1]}</Code><Message>{fault[2]}</Message></Error>".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if span:
            self.wfile.write(body[: len(body) // 2] if fault == CUT_OFF else body)

    def log_message(self, *_):
        pass


URI = "s3://logs/a.log"
CUT_OFF, THROTTLED = "cut off", (503, "SlowDown", "Please reduce your request rate.")


@pytest.fixture
def pauses(monkeypatch):
    """Only this module's: another thread that polls would fill the list."""
    monkeypatch.setattr(locations, "time", SimpleNamespace(sleep=(taken := []).append))
    return taken


@pytest.fixture
def bucket(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.content, server.fault = TEXT, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        client = fs.S3FileSystem(
            access_key="test",
            secret_key="test",
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{server.server_port}",
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        monkeypatch.setattr(locations, "_remote", lambda *_: client)
        monkeypatch.setattr(locations, "_READ_AHEAD", 600)
        yield server
        server.shutdown()


def surveyed():
    return survey_file(LogFile(URI, 0), Ingest(), {})


@pytest.mark.parametrize("fault", [THROTTLED, CUT_OFF], ids=["throttled", "cut off"])
@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_a_passing_failure_loses_no_line(bucket, pauses, content, fault):
    asked = []
    bucket.content = content
    bucket.fault = lambda *request: asked.append(request) or (fault if len(asked) % 3 == 1 else None)

    found = read(URI)

    assert (len(found.requests), found.skipped) == (LINES, [])
    assert pauses


@pytest.mark.parametrize("content", PACKED.values(), ids=PACKED)
def test_a_lasting_failure_inside_a_file_is_an_error(bucket, pauses, content):
    bucket.content, bucket.fault = content, lambda _, first: THROTTLED if first else None
    with pytest.raises(
        UserError, match=r"^Cannot read s3://logs/a\.log: AWS Error .*run it again when it can be read\.$"
    ):
        surveyed()
    assert pauses == [1, 4, 15]


@pytest.mark.parametrize(
    ("action", "message"),
    [(surveyed, "Cannot read s3://logs/a.log"), (lambda: find_files(URI), "Cannot list s3://logs/a.log")],
)
def test_a_server_that_stays_down_is_an_error(bucket, pauses, action, message):
    bucket.fault = lambda *_: THROTTLED
    with pytest.raises(UserError, match=message):
        action()
    assert pauses == [1, 4, 15]


def test_the_second_pass_retries_too_and_then_fails(bucket, pauses):
    segments = Ledger("", [], "").plan(surveyed(), 1).segments
    bucket.fault = lambda *_: THROTTLED
    with pytest.raises(UserError, match=r"Cannot read s3://logs/a\.log"):
        list(read_run(segments))
    assert pauses == [1, 4, 15]


def test_refused_credentials_are_an_error_at_once(bucket, pauses):
    bucket.fault = lambda *_: (403, "AccessDenied", "Access Denied")
    with pytest.raises(UserError, match="ACCESS_DENIED"):
        surveyed()
    assert pauses == []


@pytest.mark.parametrize(
    ("method", "fault", "reason"),
    [
        ("HEAD", (404, "NoSuchKey", "No such key"), "not found"),
        ("GET", (403, "InvalidObjectState", "Not valid for its storage class"), "archived"),
    ],
)
def test_an_object_that_has_gone_or_been_archived_is_skipped(bucket, pauses, method, fault, reason):
    bucket.fault = lambda asked, _: fault if asked == method else None
    [skipped] = surveyed()
    assert (reason in skipped.reason, skipped.damaged, pauses) == (True, True, [])


@pytest.mark.parametrize("kind", list(PACKED)[1:])
def test_a_truncated_file_is_skipped_without_a_retry(bucket, pauses, kind):
    bucket.content = PACKED[kind][: len(PACKED[kind]) // 2]
    [skipped] = surveyed()
    assert (skipped.reason.startswith("truncated or corrupt"), pauses) == (True, [])


def test_a_full_temporary_folder_is_an_error(tmp_path, monkeypatch):
    class Full(io.RawIOBase):
        def writable(self):
            return True

        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: io.BufferedWriter(Full(), 1 << 20))
    (tmp_path / "a.gz").write_bytes(PACKED["zip in gzip"])
    with pytest.raises(UserError, match=r"a\.gz into a temporary file: No space left on device"):
        read(tmp_path)


def names(files, folder):
    return [str(Path(file.uri).relative_to(folder)) for file in files]


def test_earlier_days_are_read_for_late_files_and_may_be_missing(tmp_path):
    for name in ("03/01/a/x.log", "02/28/a/late.log", "02/28/b/late.log", "02/20/a/old.log", "{a,b}/x.log"):
        write(tmp_path / name, [line()])
    days = f"{tmp_path}/{{03/01,02/28,02/27}}"
    recent = ["02/28/a/late.log", "02/28/b/late.log", "03/01/a/x.log"]

    assert names(find_files(days), tmp_path) == names(find_files(f"{days}/*/*.log"), tmp_path) == recent
    assert {site: names(find_files(place), tmp_path) for site, place in find_sites(f"{days}/").items()} == {
        "a": ["02/28/a/late.log", "03/01/a/x.log"],
        "b": ["02/28/b/late.log"],
    }
    assert names(find_files(f"{tmp_path}/{{a,b}}/*"), tmp_path) == ["{a,b}/x.log"]
    for find in (find_files, find_sites):
        with pytest.raises(UserError, match=r"03/02 (does not exist|is not a folder)"):
            find(f"{tmp_path}/{{03/02,03/01}}")
