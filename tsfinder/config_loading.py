"""Reading settings from a TOML file and `--set`, and explaining mistakes in them."""

import difflib
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tsfinder.config import Settings, Site
from tsfinder.errors import UserError

PAPER_PROFILE: dict[str, dict[str, Any]] = {
    "sessions": {"visitor": "address"},
    "labels": {"robots_txt": "address"},
    "model": {"dropout": 0.3},
    "training": {"balance": "1:1"},
    "federated": {"learning_rate_decay": 0.95},
}


def load_settings(
    file: Path | None = None, assignments: Sequence[str] = (), sections: dict[str, Any] | None = None
) -> Settings:
    """Defaults, then the profile, then the TOML file, then `sections`, then each `section.key=value`."""
    given = _merged(_read_toml(file) if file else {}, sections or {})
    for assignment in assignments:
        given = _merged(given, _assigned(assignment))
    try:
        settings = Settings.model_validate(given)
    except ValidationError as error:
        raise UserError(_explained(error)) from None
    plain_mean = (settings.federated.aggregate, settings.federated.weighting) == ("mean", "equal")
    if (settings.privacy.secure_aggregation or settings.privacy.clip) and not plain_mean:
        raise UserError(
            "The privacy settings need a plain sum: leave federated.aggregate and weighting at their defaults."
        )
    return Settings.model_validate(_merged(PAPER_PROFILE, given)) if settings.model.profile == "paper" else settings


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is not valid TOML in UTF-8: {error}.") from None


def _assigned(assignment: str) -> dict[str, Any]:
    key, equals, text = assignment.partition("=")
    if not equals or "." not in key:
        raise UserError(f"--set takes section.key=value, not {assignment!r}.")
    value: Any = text
    try:
        parsed = tomllib.loads(f"value = {text}")["value"]
        if isinstance(parsed, str | list | dict):
            value = parsed
    except tomllib.TOMLDecodeError:
        pass  # bare words need no quotes
    for name in reversed(_key_parts(key.strip())):
        value = {name: value}
    return value


def _key_parts(key: str) -> list[str]:
    """Splits at dots, but not those inside a Spark property or a site's name."""
    parts = key.split(".")
    if parts[:2] == ["spark", "conf"]:
        return key.split(".", 2)
    sections = [index for index, part in enumerate(parts) if index > 1 and part in Site.model_fields]
    if parts[0] == "sites" and sections:
        return ["sites", ".".join(parts[1 : sections[-1]]).strip('"'), *parts[sections[-1] :]]
    return parts


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _explained(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(part for part in first["loc"] if isinstance(part, str) and part != "[key]")
    if first["type"] != "extra_forbidden":
        given = "" if isinstance(first["input"], dict) else f" = {first['input']!r}"
        return f"Setting {key}{given}: {first['msg'].removeprefix('Value error, ')}."
    if isinstance(first["input"], dict) and first["input"]:
        key += f".{next(iter(first['input']))}"
    known = [f"{section}.{name}" for section, values in Settings().model_dump().items() for name in values]
    close = difflib.get_close_matches(key, known, n=1)
    return f"There is no setting {key}. " + (f"Did you mean {close[0]}?" if close else "docs/settings.md lists them.")
