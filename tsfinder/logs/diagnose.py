"""Saying why a file has no requests in it."""

import re

from tsfinder.config import Ingest
from tsfinder.logs.parser import UNKNOWN_FORMAT, Parsed
from tsfinder.logs.records import BAD_CLIENT
from tsfinder.text import shortened

_ERROR_LOG = re.compile(r"\[(?:\w+:)?(?:emerg|alert|crit|error|warn|notice|info|debug)\]|PHP (?:Warning|Notice|Fatal)")
_LIKE_A_REQUEST = re.compile(r"\b(?:GET|POST|HEAD)\b")
_LIKE_JSON = re.compile(r'\s*(?:[{}]|\[\s*(?:\{|$)|"[^"]*"\s*:)')
_BINARY = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")


def why_not_a_log(opening: bytes, trial: Parsed, settings: Ingest) -> tuple[str, bool]:
    """The reason, and whether the file may hold requests after all. `trial` is the parse of a sample."""
    rejects = trial.rejects.to_pylist()
    if not rejects:
        return ("only headers" if trial.directives else "empty"), False
    if len(_BINARY.findall(opening[:4096])) > len(opening[:4096]) / 50:
        return "not text, nor an archive of a known kind", False
    if sum(bool(_ERROR_LOG.search(reject["text"])) for reject in rejects) >= len(rejects) / 4:
        return "an error log", False
    likely = next((reject for reject in rejects if _LIKE_A_REQUEST.search(reject["text"])), None)
    example = likely or rejects[len(rejects) // 2]
    suspect = likely is not None or example["reason"] != UNKNOWN_FORMAT
    return f"no line could be read. {explain_reject(example['reason'], example['text'], settings)}", suspect


def explain_reject(reason: str, text: str, settings: Ingest) -> str:
    """Shows a rejected line, with the setting that would help."""
    if reason not in (UNKNOWN_FORMAT, BAD_CLIENT):
        cure = ""
    elif _LIKE_JSON.match(text):
        cure = "; ingest.fields can name the keys of JSON, and ingest.log_format the format of a line inside it"
    elif settings.log_format:
        cure = "; compare it with ingest.log_format"
    else:
        cure = "; set ingest.log_format to the server's format string, or ingest.fields for a table"
    return f"For example, {reason}{cure}: {shortened(text, 200)}"
