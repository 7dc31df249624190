"""Archives, encodings, folders, strangers and limits."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import tracemalloc
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.driving import line, write
from tests.logs.test_properties import ORDINARY
from tests.logs.writers import WRITERS
from tests.parsing import read
from tsfinder.logs.containers import MAX_NESTING
from tsfinder.logs.formats.json_lines import MAX_DEPTH
from tsfinder.logs.lines import MAX_LINE
from tsfinder.logs.locations import find_files

LOG = "".join(line(number, f"/{number}") for number in range(300)).encode()
PATHS = [f"/{number}" for number in range(300)]


def zipped(*contents):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"logs/{number}", content)
    return out.getvalue()


def tarred(*contents):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for number, content in enumerate(contents):
            entry = tarfile.TarInfo(f"logs/{number}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd,
    "zip": zipped,
    "tar": tarred,
    "tar.gz of gz": lambda content: gzip.compress(tarred(gzip.compress(content))),
    "zip in tar.xz": lambda content: lzma.compress(tarred(zipped(content))),
}


@pytest.fixture
def reading(tmp_path):
    def read_bytes(content, **settings):
        (tmp_path / "misleading.txt").write_bytes(content)
        return read(tmp_path, **settings)

    return read_bytes


def paths(result):
    return [request["path"] for request in result.requests]


@pytest.mark.parametrize("kind", PACKERS)
def test_known_by_content(reading, kind):
    assert paths(reading(PACKERS[kind](LOG))) == PATHS


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zstd"])
def test_streams_joined_together(reading, kind):
    assert paths(reading(PACKERS[kind](LOG[:999]) + PACKERS[kind](LOG[999:]))) == PATHS


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_truncated_archive_is_reported_and_not_half_read(reading, kind, share):
    packed = PACKERS[kind](LOG)
    result = reading(packed[: int(len(packed) * share)])
    assert result.requests == []
    assert [(each.damaged, "truncated" in each.reason) for each in result.skipped] == [(True, True)]


def test_a_tar_cut_between_two_files_is_truncated(reading):
    assert "truncated" in reading(tarred(LOG, LOG)[: 512 + -(-len(LOG) // 512) * 512]).skipped[0].reason


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "padding from copytruncate": lambda text: b"\0" * 5_000_000 + text.encode() + b"\0" * 99,
    "blank lines and trailing spaces": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}


@pytest.mark.parametrize("way", RESAVED)
@pytest.mark.parametrize("format", ["apache combined", "iis", "nginx json", "csv"])
def test_saved_another_way(reading, format, way):
    result = reading(RESAVED[way](WRITERS[format].text([ORDINARY | {"path": "/é"}] * 3)))
    assert (paths(result), result.rejects) == (["/é"] * 3, [])
    assert result.requests[-1]["bytes"] == 5


def test_invalid_bytes_are_replaced_and_counted_unless_the_encoding_is_named(reading):
    content = line(agent="Café").encode("cp1252") + line(agent="Café").encode()
    guessed, told = reading(content), reading(content, encoding="cp1252")
    assert ([r["user_agent"] for r in guessed.requests], guessed.tally.undecodable) == (["Caf\ufffd", "Café"], 1)
    assert ([r["user_agent"] for r in told.requests], told.tally.undecodable) == (["Café", "Café"], 0)


def test_a_spreadsheets_csv(reading):
    rows = [
        "sep=;",
        "March;;;;;",
        "Date;Time;Client IP;URL;Status;Bytes;",
        "02.03.2026;9:05:00;192.0.2.1;/a;200,0;1.234;",
        ";;;;;",
    ]
    result = reading("\r\n".join(rows).encode())
    [request] = result.requests
    assert (request["ts"], request["status"], request["bytes"]) == (datetime(2026, 3, 2, 9, 5, tzinfo=UTC), 200, 1234)
    assert (result.tally.directives, result.tally.blanks, result.tally.rejects) == (2, 1, 1)


def test_an_ambiguous_date_is_not_guessed(reading):
    content = b"ts,ip,url\n01/02/2026 10:00,192.0.2.1,/\n"
    assert "ingest.time_format" in reading(content).skipped[0].reason
    [request] = reading(content, time_format="%d/%m/%Y %H:%M", timezone="Europe/Vienna").requests
    assert (request["ts"], request["utc_offset"]) == (datetime(2026, 2, 1, 9, tzinfo=UTC), 3600)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_with_a_mapping(reading, pack):
    out = io.BytesIO()
    when = pa.array([1772409600_123456789], pa.timestamp("ns"))
    pq.write_table(pa.table({"when": when, "who": [{"ip": "192.0.2.1"}], "url": ["/a?b"], "status": [200]}), out)
    [request] = reading(pack(out.getvalue()), fields={"ts": "when", "client_ip": "who.ip"}).requests
    assert (request["ts"].isoformat(), request["client_ip"], request["query"]) == (
        "2026-03-02T00:00:00.123456+00:00",
        "192.0.2.1",
        "b",
    )


def test_strangers_are_skipped_by_name(tmp_path):
    write(tmp_path / "deep/er/access.log", [line()])
    write(tmp_path / "error.log", ['2026/03/02 10:00:00 [error] 1#1: open() failed, request: "GET /x HTTP/1.1"\n'])
    write(tmp_path / "custom.log", ["2026-03-02|192.0.2.1|GET /\n"])
    (tmp_path / "empty").touch()
    (tmp_path / "image.png").write_bytes(bytes(range(256)))

    result = read(tmp_path)

    reasons = {each.name.removeprefix(f"{tmp_path}/"): each.reason for each in result.skipped}
    assert (len(result.requests), reasons["error.log"], reasons["empty"]) == (1, "an error log", "empty")
    assert reasons["image.png"].startswith("not text")
    assert "ingest.log_format" in reasons["custom.log"]
    assert "2026-03-02|192.0.2.1|GET /" in reasons["custom.log"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.log", "a.log"),
        ("**/*.log", "a.log x/b.log x/y/c.log"),
        ("[w-x]/*", "x/b.log x/y/c.log"),
        ("*/none*", ""),
        ("[1].gz", "[1].gz"),
    ],
)
def test_globs(tmp_path, pattern, expected):
    for name in ("a.log", "[1].gz", "x/b.log", "x/y/c.log"):
        write(tmp_path / name, [])
    assert [file.uri for file in find_files(f"{tmp_path}/{pattern}")] == [
        f"{tmp_path}/{name}" for name in expected.split()
    ]


def test_an_endless_line_is_rejected_in_bounded_memory(tmp_path):
    (tmp_path / "log").write_bytes(
        gzip.compress(LOG) + gzip.compress(b"x" * 20 * MAX_LINE) * 15 + gzip.compress(b"\n" + LOG)
    )
    tracemalloc.start()
    result = read(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert paths(result) == PATHS * 2
    assert [(reject["offset"], "longer than" in reject["reason"]) for reject in result.rejects] == [(300, True)]
    assert peak < 80 * MAX_LINE


def test_a_line_at_the_limit_is_read(reading):
    longest = line(path="/" + "x" * (MAX_LINE + 1 - len(line())))
    result = reading((longest + longest.replace("/x", "/xx")).encode())
    assert (len(longest.rstrip()), result.tally.requests, result.tally.rejects) == (MAX_LINE, 1, 1)


@pytest.mark.parametrize(("depth", "rejected"), [(MAX_DEPTH - 1, 0), (MAX_DEPTH + 1, 1), (100_000, 1)])
def test_json_depth(reading, depth, rejected):
    record = json.dumps({"ts": 1772409600, "ip": "192.0.2.1", "url": "/"})
    result = reading(f'{record}\n{record[:-1]}, "x": {"[" * depth}{"]" * depth}}}\n'.encode())
    assert [reject["reason"] for reject in result.rejects] == [
        f"the JSON is nested more than {MAX_DEPTH} deep"
    ] * rejected


def test_archive_nesting(reading):
    content = LOG
    for _ in range(MAX_NESTING):
        content = zipped(content)
    assert paths(reading(content)) == PATHS
    assert "nested more than" in reading(zipped(content)).skipped[0].reason


def parquet_with_a_far_date():
    out = io.BytesIO()
    pq.write_table(pa.table({"expires": pa.array([2**60], pa.timestamp("ms"))}), out)
    return out.getvalue()


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: tarred(LOG) + tarred(LOG), "more follows the end of the tar archive"),
        (lambda: pa.compress(LOG, "lz4", asbytes=True), "packed with LZ4"),
        (parquet_with_a_far_date, "out of range"),
    ],
)
def test_a_file_that_cannot_be_read_whole_is_named(tmp_path, make, reason):
    (tmp_path / "log").write_bytes(make())
    [skipped] = read(tmp_path / "log").skipped
    assert skipped.damaged
    assert reason in skipped.reason
