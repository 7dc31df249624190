from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.driving import BROWSER, Product, line, write
from tests.parsing import read
from tsfinder.errors import UserError
from tsfinder.logs.addresses import canonical
from tsfinder.logs.formats.custom import custom_formats
from tsfinder.logs.targets import read_request_line
from tsfinder.logs.times import read_time

TIME = "[02/Mar/2026:00:00:00 +0000]"


@pytest.mark.parametrize(
    ("logged", "expected"),
    [
        ("192.0.2.1:80", "192.0.2.1"),
        ("192.000.002.001", "192.0.2.1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("[2001:DB8:0:0::1]:443", "2001:db8::1"),
        ("2001:db8::1:50412", "2001:db8::1"),
        ("fe80::1%eth0", "fe80::1"),
        ("Host.Example.NET.", "host.example.net"),
        ("192.0.23456", "192.0.23456"),
        ("<b>", None),
    ],
)
def test_one_spelling_for_each_address(logged, expected):
    assert canonical(logged) == expected


@pytest.mark.parametrize(
    ("text", "offset"),
    [
        ("02/Mar/2026:15:45:00 +0545", 20700),
        ("2/MAR/2026:06:30:00 -0330", -12600),
        ("2026-03-02 11:00:00 +0100 CET", 3600),
        ("2026/03/02 10:00:00.000", 0),
        ("Mon, 02 Mar 2026 10:00:00 GMT", 0),
        ("March 2, 2026 10:00 AM", 0),
        ("1772445600000", 0),
        ("1.7724456e+18", 0),
    ],
)
def test_times(text, offset):
    assert read_time(text, ZoneInfo("UTC"), None) == (1772445600_000000, offset)


@pytest.mark.parametrize(
    "text",
    [
        "31/Feb/2026:10:00:00 +0000",
        "01/Jan/1970:00:00:00 +0000",
        "2026-03-02",
        "02/Mar/2026:10:00:00 +9900",
        "1.77245E+09",
    ],
)
def test_impossible_times(text):
    assert read_time(text, ZoneInfo("UTC"), None) is None


@pytest.mark.parametrize(
    ("request_line", "expected"),
    [
        ("GET /old", ("GET", "/old", None, None, None, False)),
        ("GET HTTP://User@Example.com:80?a HTTP/1.0", ("GET", "/", "a", "HTTP/1.0", "example.com", False)),
        ("GET //a/b?u=http://x/?y HTTP/1.1", ("GET", "//a/b", "u=http://x/?y", "HTTP/1.1", None, False)),
        ("OPTIONS * HTTP/1.0", ("OPTIONS", "*", None, "HTTP/1.0", None, False)),
        ("CONNECT example.com:443 HTTP/1.1", ("CONNECT", "example.com:443", None, "HTTP/1.1", None, False)),
        ("GET admin.php HTTP/1.1", ("GET", "admin.php", None, "HTTP/1.1", None, True)),
        ("GET  HTTP/1.1", (None, None, None, None, None, True)),
        ("\x16\x03\x01 x", (None, None, None, None, None, True)),
    ],
)
def test_request_lines(request_line, expected):
    assert read_request_line(request_line) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (line(agent=r"QQ\xE6\xB5\x8F \x22q\x22 \\x41 \xff\\"), {"user_agent": 'QQ浏 "q" \\x41 \\xff\\'}),
        (line(agent='raw "quoted" agent'), {"user_agent": 'raw "quoted" agent'}),
        (line(path='/a"b'), {"path": '/a"b', "user_agent": BROWSER}),
        (line(client="-", status="-"), {"client_ip": None, "status": None}),
        (line(client="198.51.100.7, 10.0.0.2"), {"client_ip": "198.51.100.7"}),
        (line(client="10.0.0.1").rstrip() + ' "6.6.6.6, 198.51.100.7, 10.0.0.2"', {"client_ip": "198.51.100.7"}),
        (line(client="192.0.2.1").rstrip() + ' "198.51.100.7"', {"client_ip": "192.0.2.1"}),
        (line(client="10.0.0.1").rstrip() + ' "198.51.100.7, unknown"', {"client_ip": "10.0.0.1"}),
        ("198.51.100.7 " + line(client="10.0.0.1"), {"client_ip": "198.51.100.7", "host": None}),
        ("example.com " + line(client="2001:db8::"), {"client_ip": "2001:db8::", "host": "example.com"}),
        (
            f'192.0.2.1 - a [b] c {TIME} "GET / HTTP/1.1" 200 - 1234',
            {"user": "a [b] c", "bytes": 0, "agent_logged": False},
        ),
    ],
)
def test_awkward_lines(tmp_path, text, expected):
    [request] = read(write(tmp_path / "log", [text]), trusted_proxies=["10.0.0.0/8"]).requests
    assert {key: request[key] for key in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        line()[:-20],
        line()[:-20] + line(),
        line()[:55] + line(),
        "Mar  2 00:00:00 web1 nginx: " + line(),
        line().replace("02/Mar", "32/Mar"),
    ],
)
def test_broken_lines_are_rejected_rather_than_misread(tmp_path, text):
    result = read(write(tmp_path / "log", [line(), text.rstrip() + "\n"]))
    assert (len(result.requests), [reject["offset"] for reject in result.rejects]) == (1, [1])


def test_a_change_of_format_within_a_file(tmp_path):
    json_line = '{"ts": 1772409600, "ip": "192.0.2.1", "url": "/", "ua": "A"}\n'
    result = read(
        write(tmp_path / "log", [line().split(' "-"')[0] + "\n", line(), "a.example:80 " + line(), json_line])
    )
    assert [(r["client_ip"], r["agent_logged"]) for r in result.requests] == [
        ("192.0.2.1", logged) for logged in (0, 1, 1, 1)
    ]


def test_w3c_lines_that_follow_an_earlier_layout(tmp_path):
    short, long = "date time c-ip cs-uri-stem sc-status", "date time c-ip cs-uri-stem cs(User-Agent) sc-status sc-bytes"
    start = "2026-03-02 10:00:00 192.0.2.1"
    lines = [
        f"#Fields: {short}",
        f"{start} /a 200",
        f"#Fields: {long}",
        f"{start} /b A+B 200 5",
        f"{start} /c 404",
        f"{start} /d A+B",
    ]

    result = read(write(tmp_path / "log", ["\r\n".join(lines)]), timezone="Asia/Tokyo")

    assert [(r["path"], r["user_agent"], r["bytes"]) for r in result.requests] == [
        ("/a", None, None),
        ("/b", "A B", 5),
        ("/c", None, None),
    ]
    assert result.requests[0]["ts"] == datetime(2026, 3, 2, 10, tzinfo=UTC)
    assert [reject["offset"] for reject in result.rejects] == [5]


@pytest.mark.parametrize(
    "pasted",
    [
        r'%t "%r" %h "%{User-Agent}i"',
        r"%t \"%r\" %h \"%{User-Agent}i\"",
        r'"%t \"%r\" %h \"%{User-Agent}i\"" mine',
        'LogFormat "%t \\"%r\\" \\\n%a \\"%!200,304{user-agent}i\\"" mine',
        r'CustomLog logs/access.log "[%{begin:%d/%b/%Y:%H:%M:%S %z}t] \"%m %U%q %H\" %h \"%{User-Agent}i\""',
        '[$time_local] "$request" $remote_addr "$http_user_agent"',
        """'[$time_local] "$request_method $uri$is_args$args $server_protocol" '\n"""
        """ '$remote_addr "$http_user_agent"';""",
        r'log_format mine escape=none "[$time_local] \"$request\" " "$remote_addr \"$http_user_agent\"";',
    ],
)
def test_a_format_is_taken_as_pasted(tmp_path, pasted):
    [request] = read(
        write(tmp_path / "log", [f'{TIME} "GET /a?b HTTP/1.1" 192.0.2.1 "A B"\n']), log_format=pasted
    ).requests
    assert [request[key] for key in ("client_ip", "path", "query", "user_agent")] == ["192.0.2.1", "/a", "b", "A B"]


@pytest.mark.parametrize(
    ("pasted", "message"), [("%h %r", "needs a client, a date"), ("%h %{%Q}t %r", "has %Q in a time")]
)
def test_a_format_of_no_use_is_refused(pasted, message):
    with pytest.raises(UserError, match=message):
        custom_formats(pasted)


def inspected(tmp_path, lines, *options):
    return Product(tmp_path / "workspace")("inspect", write(tmp_path / "access.log", lines), *options)


def test_inspect_shows_format_counts_samples_and_rejects(tmp_path):
    result = inspected(tmp_path, [line(path="/a?b", agent="A\\x1b[2J"), "junk\n"])
    for expected in (
        "Format   combined",
        "2 lines = 1 request + 1 reject",
        "GET  /a?b  200",
        "A\\x1b[2J",
        "line 2  junk",
    ):
        assert expected in result.stdout
    assert "1 of 2 lines rejected" in result.stderr
    assert "set ingest.log_format" in result.stderr


@pytest.mark.parametrize(
    ("make", "warning"),
    [
        (lambda n: line(path="/a.css").split(' "-"')[0] + "\n", "no user agent is logged"),
        (lambda n: line(path="/a.css"), "no referrer is logged"),
        (lambda n: line(referrer="http://a/"), "almost no assets"),
        (lambda n: line(client="10.0.0.1"), "most browsers have a private address"),
        (lambda n: line().rstrip() + f' "198.51.100.{n}"\n', "X-Forwarded-For from an address that is not trusted"),
        (
            lambda n: line(client=f"192.0.2.{n}", agent=f"{BROWSER}.{n}"),
            "30 kinds of browser come almost wholly from 1 network",
        ),
    ],
)
def test_warnings_about_what_a_log_cannot_show(tmp_path, make, warning):
    assert warning in inspected(tmp_path, map(make, range(30))).stderr


def test_a_full_log_gets_no_warning(tmp_path):
    lines = [
        line(path="/a.css", client=f"240.{n}.0.1", agent=f"{BROWSER}.{n}", referrer="http://a/") for n in range(30)
    ]
    assert inspected(tmp_path, lines).stderr == ""
