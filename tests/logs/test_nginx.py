"""Awkward requests to a real nginx, read back from its logs."""

import socket

import pytest

from tests.parsing import read
from tests.servers import NGINX, free_port, needs, serving, wait_until

pytestmark = needs(NGINX, "nginx")

JSON = """log_format json escape=json '{"time":"$time_iso8601","remote_addr":"$remote_addr","request":"$request",'
    '"status":$status,"body_bytes_sent":$body_bytes_sent,"http_referer":"$http_referer","http_user_agent":"$http_user_agent"}';"""
CUSTOM = r"""log_format custom '$msec\t$http_x_forwarded_for|$remote_addr:$remote_port ua="$http_user_agent" '
    '$status/$body_bytes_sent "$http_referer" ${request_time}s "$request"';"""
UNESCAPED_JSON = JSON.replace("json escape=json", "careless")
FORMATS = ("combined", "json", "custom", "careless")

SENT = [
    ("GET", "/plain", None, None, None),
    ("POST", '/quote"and\\slash', 'q="x"&y=%zz?', 'https://a.example/"x" y', 'Agent "1" \\ \\" \\x41 end\\'),
    ("GET", "/été/%C3%A9", "名=値", "https://例.example/", "Brøwser 浏览器 🙂"),
    ("DELETE", "/[a]{b}", "a=[02/Mar/2026:00:00:00]", "a|b\tc", '" 200 5 "-" "forged" ua="x'),
    ("GET", "/" + "long" * 1000, None, None, "=cmd|'/c calc'!A1 <script> \x1b[2J ${jndi:x} %s"),
]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    written = "".join(f"access_log {folder}/{name}.log {name};" for name in FORMATS)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} "
        f"http {{ {temporary} {JSON} {CUSTOM} {UNESCAPED_JSON} "
        f"server {{ listen 127.0.0.1:{port}; {written} return 200 hello; }} }}"
    )
    messages = []
    for method, path, query, referrer, agent in SENT:
        headers = {
            "Host": "a.example",
            "X-Forwarded-For": "2001:DB8::7, 127.0.0.9",
            "Referer": referrer,
            "User-Agent": agent,
        }
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        messages.append(f"{method} {path}{f'?{query}' if query else ''} HTTP/1.0\r\n{head}\r\n".encode())
    messages.append(b"\x16\x03\x01hello\r\n\r\n")
    with serving([NGINX, "-e", folder / "error.log", "-c", folder / "nginx.conf"], port):
        for message in messages:
            with socket.create_connection(("127.0.0.1", port), timeout=10) as connection:
                connection.sendall(message)
                assert connection.makefile("rb").read()
        # nginx logs a request after answering it, and a refused one only once the client has hung up.
        wait_until(lambda: all((folder / f"{name}.log").read_bytes().count(b"\n") == len(messages) for name in FORMATS))
    return folder


@pytest.mark.parametrize(
    ("name", "pasted"), [("combined", None), ("json", None), ("json", JSON), ("careless", None), ("custom", CUSTOM)]
)
def test_read_back_exactly(logs, name, pasted):
    result = read(logs / f"{name}.log", log_format=pasted, trusted_proxies=["127.0.0.0/8"])

    *good, handshake = result.requests
    assert result.rejects == []
    assert [tuple(r[key] for key in ("method", "path", "query", "referrer", "user_agent")) for r in good] == SENT
    client = "2001:db8::7" if name == "custom" else "127.0.0.1"
    assert {(r["client_ip"], r["status"], r["bytes"], r["malformed_request"]) for r in good} == {
        (client, 200, 5, False)
    }
    assert (handshake["malformed_request"], handshake["request_raw"], handshake["status"]) == (
        True,
        "\x16\x03\x01hello",
        400,
    )
    assert list(result.tally.formats) == ["ingest.log_format" if pasted else name.replace("careless", "json")]
