"""Writing a request as each server would. The inverse of the formats, written from their specifications."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from urllib.parse import quote

EVERYTHING = ("client_ip", "ts", "method", "path", "query", "status", "bytes", "referrer", "user_agent")


@dataclass
class Writer:
    line: Callable[[dict], str]
    keeps: tuple = EVERYTHING
    settings: dict = field(default_factory=dict)
    before: str = ""
    after: str = ""

    def text(self, requests):
        return self.before + "".join(self.line(request) + "\n" for request in requests) + self.after


def apache(text):
    named = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"}
    return "".join(named.get(chr(b)) or (chr(b) if 32 <= b < 127 else f"\\x{b:02x}") for b in (text or "-").encode())


def nginx(text):
    return "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\' else f"\\x{b:02X}" for b in (text or "-").encode())


def cloudfront(text):
    return quote(text, safe="/:;,()?=&+") if text else "-"


def url(r):
    return r["path"] + (f"?{r['query']}" if r["query"] else "")


def request_line(r):
    return f"{r['method']} {url(r)} HTTP/1.1"


def common(r, escape=apache):
    front = f"{r['client_ip']} - - [{r['ts']:%d/%b/%Y:%H:%M:%S %z}]"
    return f'{front} "{escape(request_line(r))}" {r["status"]} {r["bytes"] or "-"}'


def combined(r, escape=apache):
    return f'{common(r, escape)} "{escape(r["referrer"])}" "{escape(r["user_agent"])}"'


def utc(r, pattern="%Y-%m-%dT%H:%M:%S.000000Z"):
    return r["ts"].astimezone(UTC).strftime(pattern)


def flat(r):
    return {key: r[key].isoformat() if key == "ts" else r[key] for key in EVERYTHING}


def as_csv(r, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="").writerow(flat(r).values())
    return out.getvalue()


def caddy(r):
    headers = {name: [r[key]] for name, key in (("User-Agent", "user_agent"), ("Referer", "referrer")) if r[key]}
    request = {
        "remote_ip": r["client_ip"],
        "proto": "HTTP/2.0",
        "method": r["method"],
        "uri": url(r),
        "headers": headers,
    }
    return json.dumps({"ts": r["ts"].timestamp(), "request": request, "size": r["bytes"], "status": r["status"]})


def named(keys, time):
    """JSON with these keys for the client, time, method, URL, status, size, referrer and agent."""

    def line(r):
        values = (
            r["client_ip"],
            time(r),
            r["method"],
            url(r),
            r["status"],
            r["bytes"],
            r["referrer"] or "",
            r["user_agent"] or "",
        )
        return json.dumps(dict(zip(keys.split(), values, strict=True)), ensure_ascii=False)

    return line


def without(*fields):
    return tuple(name for name in EVERYTHING if name not in fields)


_auth = named("ip timestamp method resource response bytes referrer useragent", utc)
_W3C = "#Version: 1.0\n#Fields: date time {}c-ip cs-method cs-uri-stem cs-uri-query sc-status sc-bytes{}\n"

WRITERS = {
    "common": Writer(common, without("referrer", "user_agent")),
    "apache combined": Writer(combined),
    "nginx combined with extras": Writer(lambda r: combined(r, nginx) + ' "-" rt=0.1 uct="0.0" 17'),
    "vhost_combined": Writer(lambda r: "www.example.com:443 " + combined(r)),
    "apache custom": Writer(
        lambda r: "\t".join(
            [
                *(f"{r['ts']:%Y-%m-%d %H:%M:%S}.000 {r['ts']:%z}", r["client_ip"], r["method"], apache(url(r))),
                *(str(r["status"]), str(r["bytes"]), apache(r["user_agent"]), apache(r["referrer"]), "12"),
            ]
        ),
        settings={
            "log_format": r'LogFormat "%{%F %T}t.%{msec_frac}t %{%z}t\t%a\t%m\t%U%q\t%>s\t%B'
            r'\t%{User-agent}i\t%{Referer}i\t%D" tabs'
        },
    ),
    "nginx custom": Writer(
        lambda r: (
            f'{r["ts"].timestamp():.3f} 0.1, 0.2 {r["client_ip"]} ua="{nginx(r["user_agent"])}" {r["status"]} '
            f'"{nginx(request_line(r))}" {r["bytes"]} "{nginx(r["referrer"])}"'
        ),
        settings={
            "log_format": """log_format timed '$msec $upstream_response_time ${remote_addr} '  # who
                'ua="$http_user_agent" $status "$request" $body_bytes_sent "$http_referer"';"""
        },
    ),
    "iis": Writer(
        lambda r: (
            f"{utc(r, '%Y-%m-%d %H:%M:%S')} {r['client_ip']} {r['method']} {r['path']} "
            f"{r['query'] or '-'} {r['status']} {r['bytes']}"
        ),
        without("referrer", "user_agent"),
        before=_W3C.format("", ""),
    ),
    "cloudfront": Writer(
        lambda r: "\t".join(
            [
                utc(r, "%Y-%m-%d\t%H:%M:%S"),
                "AMS1",
                r["client_ip"],
                r["method"],
                r["path"].replace("%", "%25"),
                cloudfront(r["query"]),
                f"{r['status']:03}",
                str(r["bytes"]),
                cloudfront(r["referrer"]),
                cloudfront(cloudfront(r["user_agent"])),
            ]
        ),
        before=_W3C.format("x-edge-location ", " cs(Referer) cs(User-Agent)"),
    ),
    "alb": Writer(
        lambda r: (
            f"https {utc(r)} app/lb/1 {r['client_ip']}:443 - -1 -1 -1 {r['status']} - 9 {r['bytes']} "
            f'"{r["method"]} https://example.com:443{apache(url(r))} HTTP/1.1" '
            f'"{apache(r["user_agent"])}" - - - "-" "-" "-" 0 {utc(r)} "forward"'
        ),
        without("referrer"),
    ),
    "caddy": Writer(caddy),
    "nginx json": Writer(
        named(
            "remote_addr time_iso8601 request_method request_uri status body_bytes_sent http_referer http_user_agent",
            lambda r: r["ts"].isoformat(),
        )
    ),
    "traefik": Writer(
        named(
            "ClientHost StartUTC RequestMethod RequestPath DownstreamStatus DownstreamContentSize "
            "request_Referer request_User-Agent",
            lambda r: utc(r, "%Y-%m-%dT%H:%M:%S.000000000Z"),
        )
    ),
    "cloudflare": Writer(
        named(
            "ClientIP EdgeStartTimestamp ClientRequestMethod ClientRequestURI EdgeResponseStatus EdgeResponseBytes "
            "ClientRequestReferer ClientRequestUserAgent",
            lambda r: int(r["ts"].timestamp()) * 10**9,
        )
    ),
    "mapped json": Writer(
        named("wer wann wie was status size woher womit", utc),
        settings={
            "fields": {
                "client_ip": "wer",
                "ts": "wann",
                "method": "wie",
                "url": "was",
                "referrer": "woher",
                "user_agent": "womit",
            }
        },
    ),
    "auth": Writer(lambda r: f'"id-17":{_auth(r)},', before="{\n", after="}\n"),
    "csv": Writer(lambda r: as_csv(r, ","), before=",".join(EVERYTHING) + "\n"),
    "mapped csv": Writer(
        lambda r: as_csv(r, ";"),
        settings={"fields": {"client_ip": "Wer", "ts": "Wann genau"}},
        before=";".join(["Wer", "Wann genau", *EVERYTHING[2:]]) + "\n",
    ),
}
