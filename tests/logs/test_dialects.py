"""The same request, as other servers, runtimes and exports write it."""

import json
import pickle
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.driving import write
from tests.parsing import read
from tsfinder.config import Ingest
from tsfinder.errors import UserError
from tsfinder.logs.advice import about_file
from tsfinder.logs.formats.custom import custom_formats
from tsfinder.logs.formats.detect import detect

CLIENT, AGENT, REQUEST = "192.0.2.1", "Mozilla/5.0 (X)", '"GET /a HTTP/1.1"'
TIME, ISO = "[02/Mar/2026:10:00:00 +0000]", "2026-03-02T10:00:00Z"
COMMON = f"{CLIENT} - - {TIME} {REQUEST} 200 5"
COMBINED = f'{COMMON} "-" "{AGENT}"'
DOCKER = json.dumps({"log": COMBINED + "\n", "stream": "stdout", "time": ISO})
W3C = {"date": "2026-03-02", "time": "10:00:00", "c-ip": CLIENT, "cs-uri-stem": "/a", "sc-status": "200"}
EXPECTED = {"client_ip": CLIENT, "ts": datetime(2026, 3, 2, 10, tzinfo=UTC), "path": "/a", "query": None}


@pytest.fixture
def read_text(tmp_path):
    return lambda text, **settings: read(write(tmp_path / "log", [text + "\n"]), **settings)


def assert_read(result, **more):
    assert (result.skipped, result.rejects) == ([], [])
    [request] = result.requests
    assert {key: request[key] for key in EXPECTED | more} == EXPECTED | more


@pytest.mark.parametrize(
    "text",
    [
        DOCKER,
        f"2026-03-02T10:00:00.123456789Z stdout F {COMBINED}",
        f"2026-03-02T10:00:00.123456789Z {COMBINED}",
        f"web-1  | {COMBINED}",
        f"Mar  2 10:00:00 web1 nginx[7]: {COMBINED}",
        f"/var/log/access.log.1:{COMBINED}",
    ],
)
def test_an_envelope_is_taken_off(read_text, text):
    assert_read(read_text(text), user_agent=AGENT, host=None)


def test_enveloped_formats_can_be_sent_to_tasks():
    for text in (DOCKER, f"web-1  | {COMBINED}"):
        assert pickle.loads(pickle.dumps(detect(pa.array([text]), Ingest(), []))).records[0].name == "combined"


@pytest.mark.parametrize("front", ["example.com -", "example.com - -"])
def test_a_host_after_the_client(read_text, front):
    assert_read(read_text(COMBINED.replace("- -", front)), host="example.com", user_agent=AGENT)


@pytest.mark.parametrize("headers", [f'"{AGENT}" "http://a/"', f'"example.com" "-" "{AGENT}"'])
def test_an_agent_in_another_place_is_refused(read_text, headers):
    [skipped] = read_text(f"{COMMON} {headers}").skipped
    assert "the agent is not where" in skipped.reason


@pytest.mark.parametrize("forwarded", [f"junk, {CLIENT}", f"{CLIENT}:5000, 10.0.0.2"])
def test_the_start_of_a_forwarded_list_cannot_hide_its_end(read_text, forwarded):
    assert_read(read_text(f'{COMBINED.replace(CLIENT, "10.0.0.1")} "{forwarded}"', trusted_proxies=["10.0.0.0/8"]))


@pytest.mark.parametrize(
    "record",
    [
        {"remoteAddr": CLIENT, "time": ISO, "requestUri": "/a", "statusCode": 200, "httpUserAgent": AGENT},
        {"timestamp": ISO, "httpRequest": {"remoteIp": CLIENT, "requestUrl": "/a", "status": 200, "userAgent": AGENT}},
        {"remote": CLIENT, "time": ISO, "path": "/a", "code": "200", "agent": AGENT},
        {"ip": CLIENT, "ts": ISO, "request": "GET /a HTTP/1.1", "args": "rewritten", "status": 200, "ua": AGENT},
        W3C | {"cs(User-Agent)": "Mozilla/5.0%20(X)", "x-edge-location": "VIE50"},
        W3C | {"cs(User-Agent)": "Mozilla/5.0+(X)"},
    ],
)
def test_json_dialects(read_text, record):
    assert_read(read_text(json.dumps(record), timezone="Asia/Tokyo"), status=200, user_agent=AGENT)


def test_json_with_unquoted_variables(read_text):
    text = f'{{"ip":"{CLIENT}","ts":"{ISO}","url":"/a","status":000,"upstream":,"took":-,"ua":"a:,b",}}'
    assert_read(read_text(text), status=0, user_agent="a:,b")


def test_caddy_console_lines(read_text):
    record = json.dumps({"request": {"remote_ip": CLIENT, "uri": "/a"}, "status": 200})
    assert_read(read_text(f"2026/03/02 10:00:00.000\tINFO\thttp.log.access.log0\thandled request\t{record}"))


def test_caddy_errors_are_not_second_requests(read_text):
    record = {"ts": ISO, "request": {"remote_ip": CLIENT, "uri": "/a"}, "status": 502}
    result = read_text("\n".join(json.dumps(record | {"logger": f"http.log.{name}"}) for name in ("error", "access")))
    assert [request["offset"] for request in result.requests] == [1]


@pytest.mark.parametrize(
    ("header", "cells", "zone"),
    [
        ("time", "2026-03-02 11:00:00 CET", "Europe/Vienna"),
        ("time", "Mon Mar  2 11:00:00 CET 2026", "Europe/Vienna"),
        ("time,timezone", "02/Mar/2026:11:00:00,+0100", "UTC"),
        ("date,time", "2026-03-02 00:00:00,2000-01-01 10:00:00", "UTC"),
        ("date,time", "2026-03-02 10:00:00,0.125", "UTC"),
    ],
)
def test_times_in_tables(read_text, header, cells, zone):
    assert_read(read_text(f"ip,url,{header}\n{CLIENT},/a,{cells}", timezone=zone))


def test_a_zone_name_is_never_ignored(read_text):
    [skipped] = read_text(f"ip,url,time\n{CLIENT},/a,2026-03-02 11:00:00 CET").skipped
    assert "ingest.timezone" in skipped.reason


def test_backslashes_and_exponents_in_tables(read_text):
    text = f'ip,url,time,bytes,agent\n{CLIENT},/a,{ISO},1e+05,"a \\"b\\" c"'
    assert_read(read_text(text), bytes=100_000, user_agent='a "b" c')


def test_a_second_header_gets_a_warning(read_text):
    rows = f"{CLIENT},/a,{ISO},-,-\n" * 30
    result = read_text(f"ip,url,time,referer,agent\n{rows}ip,url,time,agent,referer\n{rows}")
    assert "a header with other columns" in next(about_file(result.tally, Ingest()))


def test_w3c_takes_the_mapped_fields_that_it_has(read_text):
    text = f"#Fields: date time c-ip cs-uri-stem Visitor\n2026-03-02 10:00:00 10.0.0.1 /a {CLIENT}"
    assert_read(read_text(text, fields={"client_ip": "Visitor", "ts": "when"}))


@pytest.mark.parametrize(
    ("pasted", "text"),
    [
        ('# mine\nLogFormat "%h %t \\"%r\\"" m # short\nCustomLog ${DIR}/a.log m', f"{CLIENT} {TIME} {REQUEST}"),
        ('CustomLog "|rotate a 1" "%h %{}t \\"%r\\"\\n" "expr=%{REQUEST_STATUS} > 0"', f"{CLIENT} {TIME} {REQUEST}"),
        ("CustomLog ${APACHE_LOG_DIR}/access.log combined", COMBINED),
        ('%h %{end:%s}t %{begin:%s}t "%r"', f"{CLIENT} 1772445699 1772445600 {REQUEST}"),
        ('%h %{%F %T %Z}t "%r"', f"{CLIENT} 2026-03-02 10:00:00 UTC {REQUEST}"),
        ('%h %t %{Cookie}i "%r"', f"{CLIENT} {TIME} a=1; b=2 {REQUEST}"),
        (
            "# mine\nlog_format m '$remote_addr ' # it's; short\n '[$time_local] $uri';\naccess_log a.log m;",
            f"{CLIENT} {TIME} /a",
        ),
        ("$remote_addr [$time_local] $scheme://$host$request_uri $args", f"{CLIENT} {TIME} http://my-host/a rewritten"),
        ('$remote_addr_anon [$time_local] "$request"', f"{CLIENT} {TIME} {REQUEST}"),
        ('$proxy_protocol_addr [$time_local] "$request"', f"{CLIENT} {TIME} {REQUEST}"),
    ],
)
def test_formats_as_configurations_have_them(read_text, pasted, text):
    assert_read(read_text(text, log_format=pasted, timezone="Asia/Tokyo"), malformed_request=False)


def test_two_formats_are_refused():
    with pytest.raises(UserError, match="has 2 formats"):
        custom_formats('LogFormat "%h %t %r" a\nLogFormat "%v %h %t %r" b')
