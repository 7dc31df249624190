"""Seeded property tests: formats round-trip, and no input crashes the reader or goes uncounted."""

import gzip
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs.writers import WRITERS
from tests.parsing import read
from tsfinder.logs import lines

URL_TEXT = st.text("abc/%20.-_~:;=&+,\"'\\<>[]{}é", max_size=12)
HEADER = st.none() | st.text(
    st.sampled_from(' "\\,;|[]{}#%+-\t') | st.characters(exclude_categories=("C", "Z")), max_size=20
).map("x{}y".format)
OFFSETS = st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
REQUESTS = st.fixed_dictionaries(
    {
        "client_ip": st.ip_addresses().map(lambda address: str(getattr(address, "ipv4_mapped", None) or address)),
        "ts": st.builds(datetime.fromtimestamp, st.integers(10**9, 1_770_000_000), OFFSETS),
        "method": st.sampled_from(["GET", "POST", "HEAD", "PROPFIND"]),
        "path": URL_TEXT.map("/{}".format),
        "query": st.none() | URL_TEXT.map("q={}".format),
        "status": st.integers(100, 599),
        "bytes": st.integers(0, 10**12),
        "referrer": HEADER,
        "user_agent": HEADER,
    }
)
ORDINARY = {
    "client_ip": "192.0.2.1", "ts": datetime(2026, 3, 2, tzinfo=UTC), "method": "GET", "path": "/a", "query": "b=1",
    "status": 200, "bytes": 5, "referrer": "https://example.com/", "user_agent": "Agent/1 (x; y)",
}  # fmt: skip


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "log"


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(requests=st.lists(REQUESTS, min_size=1, max_size=8))
def test_round_trip(file, name, requests):
    writer = WRITERS[name]
    file.write_bytes(writer.text(requests).encode())

    result = read(file, **writer.settings)

    assert (result.rejects, result.skipped) == ([], [])
    found, wanted = ([{key: row[key] for key in writer.keeps} for row in rows] for rows in (result.requests, requests))
    assert found == wanted


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=15)
@given(damage=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400), st.binary(max_size=6)), max_size=30))
def test_damaged_lines_are_all_counted(file, name, damage):
    writer = WRITERS[name]
    good = writer.line(ORDINARY).encode()
    spoiled = [
        good[: start % len(good)] + junk + good[start % len(good) + length % 9 :] for start, length, junk in damage
    ]
    content = writer.text([ORDINARY]).encode() + b"".join(line + b"\n" for line in spoiled)
    file.write_bytes(content)

    result = read(file, **writer.settings)

    tally = result.tally
    assert tally.requests + tally.rejects + tally.blanks + tally.directives == tally.lines == content.count(b"\n")
    offsets = [row["offset"] for row in result.requests + result.rejects]
    assert len(set(offsets)) == len(offsets) == tally.requests + tally.rejects


@settings(max_examples=150)
@given(
    magic=st.sampled_from(
        [
            b"",
            b"\x1f\x8b",
            b"BZh9",
            b"\xfd7zXZ\0",
            b"\x28\xb5\x2f\xfd",
            b"PK\3\4",
            b"PAR1",
            b"\xff\xfe",
            b"#Fields:",
            b'{"',
            b" " * 257 + b"ustar",
        ]
    ),
    content=st.binary(max_size=600),
    packed=st.booleans(),
)
def test_arbitrary_bytes_are_skipped_with_a_reason(file, magic, content, packed):
    file.write_bytes(gzip.compress(magic + content) if packed else magic + content)
    [skipped] = read(file).skipped
    assert skipped.reason


@given(content=st.text("ab\n", max_size=60), size=st.integers(1, 9))
def test_blocks_do_not_depend_on_how_reads_fall(content, size):
    data = b"first\r\n" + content.replace("\n", "\r\n").encode()
    chunks = iter([data[:7], *(data[start : start + size] for start in range(7, len(data), size))])
    assert b"".join(lines.blocks(lambda _: next(chunks, b""))) == b"first\n" + content.encode()
