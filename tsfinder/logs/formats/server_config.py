"""Reading an Apache `LogFormat` or nginx `log_format` as it stands in a configuration file."""

import re
from dataclasses import dataclass

from tsfinder.errors import UserError

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_APACHE = re.compile(rf"({_STRING})(?:\s+[\w=!-]+)*")
_APACHE_DIRECTIVE = re.compile(rf"^\s*(?:LogFormat|CustomLog\s+(?:{_STRING}|\S+))\s+({_STRING}|\S+)", re.I | re.M)
_NGINX_DIRECTIVE = re.compile(rf"^\s*(log_format\s(?:#[^\n]*|{_STRING}|[^;])*+)", re.M)
_NGINX = re.compile(r"(?:log_format\s+)?(?:[\w-]+\s+)?(?:escape=(\w+)\s+)?((?:['\"]|\$).*?)\s*;?", re.DOTALL)
_NGINX_WORD = re.compile(rf"\s+|#[^\n]*|({_STRING}|[^\s;]+)|;")
_APACHE_FIELD = re.compile(r"%(?:[<>]|!?\d{3}(?:,\d{3})*)*(?:\{([^}]*)\})?[<>]?(\^t[io]|[A-Za-z%])")
_NGINX_FIELD = re.compile(r"\$is_args\$(?:args|query_string)|\$\{(\w+)\}|\$(\w+)")


@dataclass(frozen=True)
class Variable:
    """Spelled `%h`, `%>s`, `%{referer}i` or `$status`. Only a time's pattern keeps its case."""

    name: str


@dataclass(frozen=True)
class Template:
    pieces: tuple[str | Variable, ...]
    escape: str
    """nginx's `default`, `json` or `none`. Apache's formats always have `default`."""


def read_template(setting: str) -> Template:
    text = re.sub(r"\\\r?\n", "", setting).strip()
    if directives := _NGINX_DIRECTIVE.findall(text):
        return _nginx(_only(directives).strip())
    if directives := _APACHE_DIRECTIVE.findall(text):
        text = _only([each for each in directives if "%" in each] or directives[:1])  # the others are nicknames
    elif _NGINX_FIELD.search(text):
        return _nginx(text)
    quoted = _APACHE.fullmatch(text)
    text = _unescaped(quoted[1][1:-1] if quoted else text)
    pieces: list[str | Variable] = []
    position = 0
    for match in _APACHE_FIELD.finditer(text):
        argument, letter = match.groups()
        braces = "" if argument is None else f"{{{argument if letter == 't' else argument.lower()}}}"
        final = ">" if letter == "s" and ">" in match[0] else ""
        pieces += [text[position : match.start()], "%" if letter == "%" else Variable(f"%{final}{braces}{letter}")]
        position = match.end()
    return Template((*pieces, text[position:]), "default")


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
    text = _unescaped(text)
    pieces: list[str | Variable] = []
    position = 0
    for match in _NGINX_FIELD.finditer(text):
        name = match[1] or match[2]
        pieces += [text[position : match.start()], Variable(f"${name.lower()}" if name else "%q")]
        position = match.end()
    return Template((*pieces, text[position:]), escape)


def _unescaped(text: str) -> str:
    return re.sub(r"""\\(["'\\tn])""", lambda match: {"t": "\t", "n": "\n"}.get(match[1], match[1]), text)
