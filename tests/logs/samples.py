"""One request, as many servers, runtimes and shippers write it. Written from each one's documentation."""

import csv
import io
import json
from datetime import UTC, datetime
from urllib.parse import quote

CLIENT, HOST, URL, REFERRER = "2001:db8::7", "shop.example.org", "/a/b?c=1", "https://example.net/?q=a"
AGENT = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10.15; rv:140.0) Gecko/20100101 Firefox/140.0"
TIME, ISO, MILLIS = "07/Apr/2026:10:00:00 +0000", "2026-04-07T10:00:00Z", 1775556000000
REQUEST, ENCODED = f"POST {URL} HTTP/1.1", AGENT.replace(" ", "%20")
EXPECTED = {
    "client_ip": CLIENT, "ts": datetime(2026, 4, 7, 10, tzinfo=UTC), "method": "POST", "path": "/a/b", "query": "c=1",
    "status": 302, "bytes": 77, "referrer": REFERRER, "user_agent": AGENT, "host": None,
}  # fmt: skip

RESPONSE = f'[{TIME}] "{REQUEST}" 302 77'
HEADERS = f'"{REFERRER}" "{AGENT}"'
COMBINED = f"{CLIENT} - - {RESPONSE} {HEADERS}"
FLAT = {
    "time": ISO, "remote_addr": CLIENT, "request": REQUEST, "status": 302, "bytes": 77, "referer": REFERRER,
    "agent": AGENT,
}  # fmt: skip


def as_csv(*rows):
    csv.writer(out := io.StringIO(), lineterminator="\n").writerows(rows)
    return out.getvalue().rstrip("\n")


def in_pieces(line):
    first, second, last = line[:20], line[20:45], line[45:]
    return f"{ISO} stdout P {first}\n{ISO} stdout P {second}\n{ISO} stdout F {last}"


ENVELOPES = {
    "kubectl --prefix": "[pod/web-7d9c5b6f4-ax2kq/nginx] {}".format,
    "kubectl --timestamps": "2026-04-07T12:00:00.000000001+02:00 {}".format,
    "cri": f"{ISO} stdout F {{}}".format,
    "cri in pieces": in_pieces,
    "compose": "my.proxy   | {}".format,
    "nginx-proxy": "\x1b[0;33;1mnginx.1    | \x1b[0m{}".format,
    "heroku": "2026-04-07T10:00:00.000100+00:00 app[web.12]: {}".format,
    "heroku drain": f"83 <40>1 {ISO} host app web.3 - {{}}".format,
    "rfc 5424": f'<14>1 {ISO} fw nginx - - [a@1 b="c\\]"][d] \ufeff{{}}'.format,
    "journal and nginx's tag": "Apr 07 10:00:00.123456 web nginx[8]: web nginx_access: {}".format,
    "short-iso": "2026-04-07T05:00:00-0500 web nginx[8]: {}".format,
    "with-unit": "Tue 2026-04-07 12:00:00 CEST web nginx.service[8]: {}".format,
    "short-unix": "1775556000.000001 web nginx[8]: {}".format,
    "short-monotonic": "[   12.000001] web nginx[8]: {}".format,
    "journal's json": lambda line: json.dumps({"__REALTIME_TIMESTAMP": f"{MILLIS}000", "MESSAGE": line}),
    "docker": lambda line: json.dumps({"log": f"{line} \n", "stream": "stdout", "time": ISO}),
    "logstash": lambda line: json.dumps({"@timestamp": ISO, "host": "10.0.0.1", "path": "/a.log", "message": line}),
    "indented": lambda line: json.dumps({"events": [{"timestamp": MILLIS, "message": line}]}, indent=4),
    "splunk": lambda line: as_csv(["_time", "host", "_raw"], [ISO, "web", line]),
}

_ENVOY = f'[2026-04-07T10:00:00.000Z] "{REQUEST}" 302 {{}} 9 77 250 - "{{}}" "{AGENT}" "id" "{HOST}:443" "-"'
_HAPROXY = f"{CLIENT}:4711 [07/Apr/2026:10:00:00.000] in~ app/<NOSRV> 0/-1/-1/-1/250 302 77 - - LR-- 1/1/0/0/0 0/0 "
_HAPROXY += f'{{}}"{REQUEST}"'
_NPM = f'302 - POST https {HOST} "{URL}" [Client {CLIENT}] [Length 77] [Gzip 3.10]'
_S3 = f'{"ab" * 32} bucket [{TIME}] {CLIENT} - ID WEBSITE.POST.OBJECT a/b "{REQUEST}" 302 - 77 90 250 - {HEADERS} -'
_W3C = "#Fields: date time cs-ip cs-method cs-uri sc-status sc-bytes cs(Referer) cs(User-Agent)\n"
_W3C_VALUES = ["2026-04-07", "10:00:00", CLIENT, "POST", URL, "302", "77", f'"{REFERRER}"', f'"{AGENT}"']
_CLOUDFRONT = ["2026-04-07", "10:00:00", "FRA56-P1", "77", CLIENT, "POST", "d1.cloudfront.net", "/a/b", "302"]
_CLOUDFRONT += [REFERRER, ENCODED, "c=1", "-", "Miss", "id", HOST, "https", "9", "0.25"]
_ATHENA = "date time location bytes request_ip method host uri status referrer user_agent query_string cookie "
_ATHENA += "result_type request_id host_header"
_TIMED, _HOSTED = {"response_seconds": 0.25}, {"host": HOST}

TEXTS = {
    "nginx proxy manager": (f'[{TIME}] MISS 502, 302 {_NPM} [Sent-to app] "{AGENT}" "{REFERRER}"', _HOSTED),
    "nginx proxy manager, short": (f'[{TIME}] {_NPM} "{AGENT}" "{REFERRER}"', _HOSTED),
    "npmplus": (f'[{TIME}] {HOST} {CLIENT} 0.250 "{REQUEST}" 302 77 400 {REFERRER} {AGENT}', _HOSTED | _TIMED),
    "haproxy": (_HAPROXY.format(""), {"referrer": None, "user_agent": None} | _TIMED),
    "haproxy with captures and tls": (
        _HAPROXY.format(f"{{{HOST}|{REFERRER}|en|{AGENT}#7Cx}} {{nginx/1.2}} ") + " 0/0/0/0/0 a/TLSv1.3/AES",
        {"user_agent": f"{AGENT}|x"} | _HOSTED,
    ),
    "envoy": (_ENVOY.format("UF,URX", f"192.0.2.9,{CLIENT}"), {"referrer": None} | _HOSTED | _TIMED),
    "istio": (
        _ENVOY.format('- via_upstream - "-"', "192.0.2.9") + f" inbound|80|| - 10.0.0.1:80 [{CLIENT}]:0 - default",
        {"referrer": None} | _HOSTED,
    ),
    "istio 1.6": (
        _ENVOY.format('- "-" "-"', "-") + f" - - 10.0.0.1:80 [{CLIENT}]:4711 - -",
        {"referrer": None} | _HOSTED,
    ),
    "s3": (f"{_S3} id= SigV4 AES - {HOST} TLSv1.3 - -", _HOSTED | _TIMED),
    "s3 before 2019": (_S3, {}),
    "bunny": (
        f"MISS|302|{MILLIS}|77|1|{CLIENT}|{REFERRER}|https://{HOST}{URL}|DE|{AGENT}|id|AT",
        {"method": None, "country": "AT"} | _HOSTED,
    ),
    "ltsv": (
        f"host:{CLIENT}\ttime:[{TIME}]\treq:{REQUEST}\tstatus:302\tsize:77\treferer:{REFERRER}\tua:{AGENT}\tvhost:{HOST}",
        _HOSTED,
    ),
    "litespeed in quotes": (f'"{HOST} {COMBINED}"', _HOSTED),
    "litespeed's shared log": (f'["{HOST}"] {COMBINED}', _HOSTED),
    "gandi": (COMBINED.replace("] ", "] (12 s) "), {}),
    "no identity": (f"{HOST} {CLIENT} pat {RESPONSE} {HEADERS}", _HOSTED),
    "forwarded in parentheses": (f"10.0.0.1 (junk, {CLIENT}, 10.0.0.2) - - {RESPONSE} {HEADERS}", {}),
    "forwarded after the peer": (f"10.0.0.1 {CLIENT}, 10.0.0.2 - pat {RESPONSE} {HEADERS}", {}),
    "forwarded in quotes": (f'"192.0.2.9, {CLIENT}" - - {RESPONSE} {HEADERS}', {}),
    "an extra field without a space": (f'{COMBINED}cache="HIT" rt=0.1', {}),
    "headers without quotes": (f"{CLIENT} - - {RESPONSE} {REFERRER} {AGENT}", {}),
    "cpanel": (COMBINED.replace(TIME, "04/07/2026:10:00:00 -0000") + ' "-" "-" 2087', {}),
    "cloudfront without a header": ("\t".join(_CLOUDFRONT), _HOSTED | _TIMED),
    "w3c with quotes": (_W3C + " ".join(_W3C_VALUES), {}),
    "w3c with quotes and tabs": (_W3C + "\t".join(_W3C_VALUES), {}),
    "athena": (as_csv(_ATHENA.split(), _CLOUDFRONT[:16]), _HOSTED),
}  # fmt: skip
"""Each with the fields that differ from EXPECTED."""


def _without(*keys):
    return {key: value for key, value in FLAT.items() if key not in keys}


_PROPERTIES = {"httpMethod": "POST", "userAgent": AGENT, "referer": REFERRER}
_OTEL = {
    "client.address": CLIENT, "http.request.method": "POST", "url.full": f"https://{HOST}{URL}",
    "http.response.status_code": 302, "http.response.body.size": 77, "http.request.header.referer": [REFERRER],
    "user_agent.original": AGENT,
}  # fmt: skip

RECORDS = {
    "any wrapper": ({"@timestamp": ISO, "upstream": {"ip": "10.0.0.2"}, "web": _without("time")}, {}),
    "two wrappers": ({"_id": "1", "_source": {"@timestamp": ISO, "@fields": _without("time")}}, {}),
    "front door, with a forged header": (
        {"time": ISO, "properties": _PROPERTIES | {"requestUri": f"https://{HOST}:443{URL}", "responseBytes": "77",
         "clientIp": "192.0.2.9", "socketIp": CLIENT, "httpStatusCode": "302"}},
        _HOSTED,
    ),
    "application gateway": (
        {"timeStamp": ISO, "properties": _PROPERTIES | {"clientIP": CLIENT, "originalRequestUriWithArgs": URL,
         "requestUri": "/rewritten", "httpStatus": 302, "sentBytes": 77, "originalHost": HOST, "host": "10.0.0.2"}},
        _HOSTED,
    ),
    "vercel": (
        {"timestamp": MILLIS + 5, "path": "/a/[id]", "host": "x.vercel.app", "proxy": {"timestamp": MILLIS,
         "method": "POST", "host": HOST, "path": URL, "userAgent": [AGENT], "referer": REFERRER, "statusCode": 302,
         "clientIp": CLIENT, "responseByteSize": 77}},
        _HOSTED,
    ),
    "aws waf": (
        {"timestamp": MILLIS, "httpRequest": {"clientIp": CLIENT, "uri": "/a/b", "args": "c=1", "httpMethod": "POST",
         "headers": [{"name": name, "value": value} for name, value in
                     {"host": HOST, "user-agent": AGENT, "referer": REFERRER, "client-ip": "192.0.2.9"}.items()]}},
        {"status": None, "bytes": None} | _HOSTED,
    ),
    "opentelemetry": ({"timestamp": ISO, "attributes": _OTEL}, _HOSTED),
    "otlp's attributes": (
        {"timeUnixNano": f"{MILLIS}000000",
         "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in _OTEL.items()]},
        _HOSTED,
    ),
    "akamai": (
        {"reqTimeSec": "1775556000", "cliIP": CLIENT, "reqMethod": "POST", "reqPath": "a/b", "queryStr": "c=1",
         "statusCode": "302", "bytes": "77", "UA": ENCODED, "referer": quote(REFERRER, safe=""), "reqHost": HOST},
        _HOSTED,
    ),
    "cloudfront's own choice of fields": (
        {"timestamp(ms)": str(MILLIS), "c-ip": CLIENT, "cs-method": "POST", "cs-uri-stem": "/a/b", "sc-status": "302",
         "cs-uri-query": "c=1", "sc-bytes": "77", "cs(Referer)": REFERRER, "cs(User-Agent)": ENCODED},
        {},
    ),
    "envoy gateway": (
        _without("request") | {"method": "POST", "x-envoy-origin-path": URL, ":authority": HOST}, _HOSTED
    ),
    "fastly": (_without("bytes") | {"request": "POST", "url": URL, "response_body_size": 77}, {}),
    "fluentd": (_without("remote_addr") | {"host": CLIENT}, {}),
    "src, and a visitor's header": (_without("remote_addr") | {"src": CLIENT, "x_forwarded_for": "192.0.2.9"}, {}),
    "only the header": (_without("remote_addr") | {"xff": CLIENT, "upstream_addr": "10.0.0.2:80"}, {}),
    "a machine's name": (FLAT | {"hostname": "web-1.internal"}, {}),
    "no query after the mark": (
        _without("request") | {"method": "POST", "uri": "/a/b", "args": "?-"}, {"query": None}
    ),
    "parsed, with its line": (FLAT | {"message": COMBINED.replace(CLIENT, "192.0.2.9")}, {}),
}  # fmt: skip
