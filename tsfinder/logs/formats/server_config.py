"""Reading the log format of Apache, nginx, HAProxy or Envoy as it stands in a configuration file."""

import re
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

from tsfinder.errors import UserError
from tsfinder.logs.formats.base import SERVERS, VARIABLES

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_APACHE = re.compile(rf"({_STRING})(?:\s+[\w=!-]+)*")
_APACHE_DIRECTIVE = re.compile(rf"^\s*(?:LogFormat|CustomLog\s+(?:{_STRING}|\S+))\s+({_STRING}|\S+)", re.I | re.M)
_NGINX_DIRECTIVE = re.compile(rf"^\s*(log_format\s(?:#[^\n]*|{_STRING}|[^;])*+)", re.M)
_NGINX = re.compile(r"(?:log_format\s+)?(?:[\w-]+\s+)?(?:escape=(\w+)\s+)?((?:['\"]|\$).*?)\s*;?", re.DOTALL)
_NGINX_WORD = re.compile(rf"\s+|#[^\n]*|({_STRING}|[^\s;]+)|;")
_APACHE_FIELD = re.compile(r"%((?:[<>]|!?\d{3}(?:,\d{3})*)*)(?:\{([^}]*)\})?([<>]?)(\^t[io]|[A-Za-z%])")
_NGINX_FIELD = re.compile(r"\$is_args\$(?:args|query_string)|\$(\{\w+\}|\w+)")
_HAPROXY = re.compile(r"\blog-format\s|%(?:\{[+-].*?\})?(?:ci\b|\[)|HAPROXY_HTTPS?_LOG_FMT")
_HAPROXY_FIELD = re.compile(r"(?: (?=%h[rs]\b))?%(?:\(\w+\))?(?:\{([^}]*)\})?(\[[^\]]*\]|o\b ?|[A-Za-z]+)")
_HAPROXY_TEXT = re.compile(r"ci|r|H[A-Z]+|ID|\[.*")
_ENVOY = re.compile(r"%(?:START_TIME|REQ\(|REQUEST_HEADER\()")
_ENVOY_FIELD = re.compile(r"%([A-Z][A-Z_0-9]*)(?:\((.*?)\))?(?::\d+)?%")


class Variable(NamedTuple):
    """Spelled `%h`, `%>s`, `%{referer}i` or `$status`. Only a time's pattern keeps its case."""

    name: str


Pieces = list[str | Variable]


class Template(NamedTuple):
    pieces: Pieces
    escape: str
    """nginx's `default`, `json` or `none`, or `haproxy`. Apache's formats always have `default`."""


def read_template(setting: str) -> Template:
    text = re.sub(r"\\\r?\n", "", setting).strip()
    if directives := _NGINX_DIRECTIVE.findall(text):
        return _nginx(_only(directives).strip())
    if _ENVOY.search(text):
        return Template(_pieces(_bare(re.sub(r"^\w+: +(?:\|-?\s+)?", "", text)), _ENVOY_FIELD, _envoy), "none")
    if _HAPROXY.search(text):
        return _haproxy(_only(re.findall(r"^\s*log-format\s+(.*)", text, re.MULTILINE) or [text]))
    if directives := _APACHE_DIRECTIVE.findall(text):
        text = _only([each for each in directives if "%" in each] or directives[:1])  # the others are nicknames
    elif _NGINX_FIELD.search(text):
        return _nginx(text)
    return Template(_pieces(_bare(text), _APACHE_FIELD, _apache), "default")


def _pieces(text: str, field: re.Pattern[str], meaning: Callable[..., Pieces]) -> Pieces:
    """Literal text and variables by turns. `meaning` gets the groups of each match of `field`."""
    parts, step = field.split(text), field.groups + 1
    later = ([*meaning(*parts[at - field.groups : at]), parts[at]] for at in range(step, len(parts), step))
    return [parts[0], *chain.from_iterable(later)]


def _apache(before: str, argument: str | None, after: str, letter: str) -> Pieces:
    braces = "" if argument is None else f"{{{argument if letter == 't' else argument.lower()}}}"
    final = ">" if letter == "s" and ">" in before + after else ""
    return ["%" if letter == "%" else Variable(f"%{final}{braces}{letter}")]


def _envoy(command: str, argument: str | None) -> Pieces:
    if command == "START_TIME" and argument:
        return [Variable(f"%{{{argument}}}t")]
    if command in ("REQ", "REQUEST_HEADER") and argument:
        header = argument.upper().partition("?")[0]
        return [Variable(VARIABLES["envoy"].get(header, f"%{{{header.lower()}}}i"))]
    return [Variable(VARIABLES["envoy"].get(command, "$other"))]


def _haproxy(text: str) -> Template:
    text = re.sub(r"\$\{?HAPROXY_HTTPS?_LOG_FMT\}?", SERVERS["formats"]["haproxy"][0], text.strip())
    all_quoted = "%{+Q}o" in text

    def meaning(flags: str | None, name: str) -> Pieces:
        header = re.match(r"\[(?:req\.)?f?hdr\(([\w-]+)", name)
        unknown = "$capture" if name.startswith(("[capture.req", "[var")) else "$other"
        variable = f"%{{{header[1].lower()}}}i" if header else VARIABLES["haproxy"].get(name, unknown)
        quoted = "+Q" in (flags or "") or (all_quoted and "-Q" not in (flags or ""))
        quote = '"' if quoted and _HAPROXY_TEXT.fullmatch(name) else ""
        return [] if name.strip() == "o" else [quote, Variable(variable), quote]

    return Template(_pieces(re.sub(r"(?:\\? )+", " ", _bare(text)), _HAPROXY_FIELD, meaning), "haproxy")


def _bare(text: str) -> str:
    quoted = _APACHE.fullmatch(text)
    return _unescaped(quoted[1][1:-1] if quoted else text)


def _only(directives: list[str]) -> str:
    if len(directives) > 1:
        raise UserError(
            f"ingest.log_format has {len(directives)} formats. Keep the one that these logs are written in."
        )
    return directives[0]


def _nginx(text: str) -> Template:
    escape = "default"
    # A bare format may itself begin with a double quote, so that alone does not make it a directive.
    directive = _NGINX.fullmatch(text)
    if directive and (
        directive[2].startswith("'") or text.startswith("log_format") or re.fullmatch(f"({_STRING});?", text)
    ):
        escape = directive[1] or escape
        words = filter(None, _NGINX_WORD.findall(directive[2]))
        text = "".join(word[1:-1] if word[0] in "'\"" else word for word in words)
    if escape not in ("default", "json", "none"):
        raise UserError(f"ingest.log_format has escape={escape}, and nginx knows only default, json and none.")
    pieces = _pieces(_unescaped(text), _NGINX_FIELD, lambda n: [Variable(f"${n.strip('{}').lower()}" if n else "%q")])
    return Template(pieces, escape)


def _unescaped(text: str) -> str:
    return re.sub(r"""\\(["'\\tn])""", lambda match: {"t": "\t", "n": "\n"}.get(match[1], match[1]), text)
