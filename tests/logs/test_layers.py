"""Envelopes, stock formats and key names, alone and together, and the values that show a misreading."""

import json
import pickle
import random

import pyarrow as pa
import pytest

from tests.driving import write
from tests.logs.samples import (
    AGENT,
    CLIENT,
    COMBINED,
    ENVELOPES,
    EXPECTED,
    FLAT,
    HOST,
    ISO,
    RECORDS,
    REFERRER,
    REQUEST,
    TEXTS,
    TIME,
    URL,
    in_pieces,
)
from tests.parsing import read
from tsfinder.config import Ingest
from tsfinder.logs import ledger, lines
from tsfinder.logs.advice import about_file
from tsfinder.logs.formats.detect import detect
from tsfinder.logs.parser import parse

SAMPLES = {
    **{name: (wrap(COMBINED), {}) for name, wrap in ENVELOPES.items()},
    **TEXTS,
    **{name: (json.dumps(record), other) for name, (record, other) in RECORDS.items()},
}


@pytest.fixture
def read_text(tmp_path):
    return lambda text, **settings: read(write(tmp_path / "log", [text + "\n"]), **settings)


def assert_read(result, other=None, times=1):
    expected = EXPECTED | (other or {})
    assert (result.skipped, result.rejects) == ([], [])
    assert [{key: request[key] for key in expected} for request in result.requests] == [expected] * times


@pytest.mark.parametrize("name", SAMPLES)
def test_it_is_read_and_its_damaged_copies_are_all_counted(name):
    text, other = SAMPLES[name]
    settings, whole = Ingest(trusted_proxies=["10.0.0.0/8"]), f"{text}\n".encode()
    layouts = [(0, line.removeprefix("#Fields: ")) for line in text.split("\n") if line.startswith("#")]
    formats = pickle.loads(pickle.dumps(detect(pa.array(text.split("\n")), settings, layouts)))
    chance = random.Random(name)
    places = [chance.randrange(len(whole) - 1) for _ in range(40)]
    junk = [chance.choice([chance.randbytes(3), *(bytes([c]) for c in b'"\\{}[]|,\t\n ')]) for _ in places]
    content = whole + b"".join(whole[:at] + bad + whole[at + 1 :] for at, bad in zip(places, junk, strict=True))

    parsed = parse(content, 0, formats, settings)

    first = parsed.requests[:1].to_pylist()[0]
    assert first["offset"] < whole.count(b"\n")
    assert {key: first[key] for key in EXPECTED | other} == EXPECTED | other
    offsets = parsed.requests["offset"].to_pylist() + parsed.rejects["offset"].to_pylist()
    assert len(set(offsets)) == len(offsets) == content.count(b"\n") - parsed.blanks - parsed.directives


@pytest.mark.parametrize(
    ("sample", "envelopes"),
    [
        ("haproxy with captures and tls", ["short-iso", "compose", "docker"]),
        ("vercel", ["logstash", "rfc 5424", "cri in pieces"]),
        ("envoy", ["kubectl --timestamps", "kubectl --prefix", "splunk"]),
        ("cloudfront without a header", ["indented"]),
    ],
)
def test_envelopes_nest(read_text, sample, envelopes):
    text, other = SAMPLES[sample]
    for name in envelopes:
        text = ENVELOPES[name](text)
    assert_read(read_text(text), other)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([FLAT | {"tags": [{"a": 1}]}] * 40, indent=2),
        json.dumps({"hits": {"hits": [{"_source": FLAT}] * 40}}, indent="\t"),
        "\n".join([json.dumps(FLAT, indent=2)] * 40),
        "[" + ", ".join([json.dumps(FLAT, indent=2)] * 40) + "]",
        "\n".join([in_pieces(COMBINED)] * 40),
    ],
    ids=["array", "search result", "jq", "braces on one line", "cri"],
)
def test_no_block_or_segment_ends_inside_a_record(tmp_path, monkeypatch, text):
    monkeypatch.setattr(lines, "BLOCK", 3000)
    monkeypatch.setattr(ledger, "SMALLEST_SEGMENT", 1000)
    ending = "\n" * ("stdout" in text)
    assert_read(read(write(tmp_path / "log", [text, ending])), times=40)


@pytest.mark.parametrize(
    "text",
    [
        f"{ISO} stdout F {COMBINED}\n{ISO} stdout P {COMBINED[: COMBINED.index(' 77') + 2]}",
        json.dumps([FLAT, FLAT], indent=2).rpartition('    "bytes"')[0],
    ],
)
def test_half_a_record_is_rejected(read_text, text):
    result = read_text(text)
    assert (len(result.requests), len(result.rejects)) == (1, 1)


def test_a_table_is_not_taken_for_an_envelope(read_text):
    result = read_text(f"host | ip | time | url | status\n{HOST} | {CLIENT} | {ISO} | / | 200")
    assert [request["host"] for request in result.requests] == [HOST]


@pytest.mark.parametrize("text", ["log," * 20_000, "a." * 50_000 + ",b"], ids=["carriers", "wrappers"])
def test_only_a_few_of_a_headers_many_readings_are_tried(read_text, text):
    assert read_text(text).skipped


def test_a_visitor_cannot_make_a_line_the_header_of_a_table(read_text):
    assert len(read_text(f"{COMBINED.replace(AGENT, 'a,message,b')}\n{COMBINED}").requests) == 2


@pytest.mark.parametrize(
    ("pasted", "text"),
    [
        (
            r"log-format %ci\ [%T]\ %{+Q}r\ %ST\ %B\ %{+Q}[req.hdr(Referer)]\ %{+Q}[capture.req.hdr(1)]",
            f'Apr  7 10:00:00 lb haproxy[1]: {CLIENT} [{TIME}] "{REQUEST}" 302 77 "{REFERRER}" "{AGENT}"',
        ),
        (
            'mode http\nlog-format "%{+Q}o %{-Q}ci %Ts.%ms %HM %HP %HQ %ST %B %hr"',
            f'{CLIENT} 1775556000.000 "POST" "/a/b" "?c=1" 302 77 {{{REFERRER}|{AGENT}}}',
        ),
        (
            'log-format "${HAPROXY_HTTP_LOG_FMT} %[req.fhdr(referer)] %[var(txn.ua)]"',
            f"{TEXTS['haproxy'][0]} {REFERRER} {AGENT}",
        ),
        (
            'inline_string: "%START_TIME(%Y/%m/%d %H:%M:%S.%3f%z)% %DOWNSTREAM_REMOTE_ADDRESS% %REQ(:METHOD)% '
            '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH):256% %RESPONSE_CODE% %BYTES_SENT% \\"%REQ(REFERER)%\\" '
            '%REQ(user-agent)%\\n"',
            f'2026/04/07 12:00:00.000+0200 [{CLIENT}]:4711 POST {URL} 302 77 "{REFERRER}" {AGENT}',
        ),
    ],
)
def test_the_format_strings_of_haproxy_and_envoy(read_text, pasted, text):
    assert_read(read_text(text, log_format=pasted))


def records(*changes, without=()):
    return "\n".join(json.dumps({k: v for k, v in (FLAT | change).items() if k not in without}) for change in changes)


def test_an_unknown_key_with_many_public_addresses_is_the_client(read_text):
    text = records(*({"who": f"192.0.2.{n}", "lb": "10.0.0.1", "xff": CLIENT} for n in (1, 2)), without=["remote_addr"])
    assert [request["client_ip"] for request in read_text(text).requests] == ["192.0.2.1", "192.0.2.2"]


@pytest.mark.parametrize(
    ("changes", "fields", "cure"),
    [
        ([{"who": "10.0.0.1", "xff": CLIENT}], {}, "known for client_ip; name it in ingest.fields"),
        (
            [{"who": "a1", "xff": "-"}, {"who": "b2", "xff": CLIENT}],
            {},
            "known for client_ip; name it in ingest.fields",
        ),
        ([{"who": "10.0.0.1", "xff": CLIENT}], {"client_ip": "woh"}, "named 'woh'; correct ingest.fields.client_ip"),
    ],
)
def test_a_visitors_header_does_not_stand_in_for_the_client(read_text, changes, fields, cure):
    [skipped] = read_text(records(*changes, without=["remote_addr"]), fields=fields).skipped
    assert (cure in skipped.reason, skipped.damaged) == (True, True)


def test_only_eyeball_requests_are_visitors(read_text):
    result = read_text(
        records(*({"ClientRequestSource": s} for s in ("earlyHintsCache", "eyeball", "edgeWorkerFetch")))
    )
    assert [request["offset"] for request in result.requests] == [1]
    assert ["not eyeball" in reject["reason"] for reject in result.rejects] == [True, True]


@pytest.mark.parametrize(
    ("text", "fields", "warning"),
    [
        (records({"agent": f'"{AGENT}"'}), {}, "most values of user_agent look misread"),
        (records({"agent": REFERRER, "referer": AGENT}), {}, "Name its key in ingest.fields.referrer"),
        (records({"sz": 77}, without=["bytes"]), {}, "name its key in ingest.fields.bytes"),
        (records({}), {"user_agent": "agnet"}, "named 'agnet'. Correct ingest.fields.user_agent"),
        (TEXTS["headers without quotes"][0] + " 0.25", {}, "most values of user_agent look misread"),
        (f"web-7d9c5b6f4-ax2kq {COMBINED}", {}, "most values of host look misread"),
        (f"web nginx {COMBINED}", {}, "Set ingest.log_format"),
        (COMBINED.replace(CLIENT, "-"), {}, "most requests have no client_ip"),
    ],
)
def test_a_misreading_is_named_with_its_cure(read_text, text, fields, warning):
    assert warning in " ".join(about_file(read_text(text, fields=fields).tally, Ingest(fields=fields)))
