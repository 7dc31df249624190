"""What each stage still has to do, kept beside the tables.

A stage records work for the next one before it commits, and crosses off its own after. A crash in between only
repeats work that is safe to repeat.
"""

import json
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel, Field

from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.files import replacing
from tsfinder.schemas import FORMAT_VERSION
from tsfinder.sessions.windows import ALL_TIME, DAY, Window, merged, midnight, recent_days
from tsfinder.stages.workspace import check_format
from tsfinder.text import shortened

if TYPE_CHECKING:
    from tsfinder.spark.tables import Tables

_FOLDER = "_progress"
_OPEN_DAYS = 3


class SiteProgress(BaseModel):
    days: set[date] = set()
    """UTC days that have had requests."""
    raw_bytes: int = 0
    lacks_referrers_or_assets: bool = Field(default=False, alias="half_blind")
    proxy_sign: str | None = None
    """Why its clients looked like a proxy, in the last ingest that had enough lines to tell."""
    changed_days: set[date] = set()
    """For features to take up."""
    built_with: str = ""
    """A hash of the settings and label sources behind its sessions."""
    shards: int = 0
    """Those in which its groups were tested. 0 in format 1, which has neither groups nor daily counts."""
    unscored: list[Window] = []
    uncounted: list[Window] = [ALL_TIME]
    """Scored, but not yet in the loads table."""
    scorings: int = 0
    """How often its verdicts have changed."""
    expired_before: date | None = None

    def add_unscored(self, windows: list[Window]) -> None:
        self.unscored = merged([*self.unscored, *windows])

    def mark_scored(self) -> None:
        self.scorings += bool(self.unscored)
        self.uncounted, self.unscored = merged([*self.uncounted, *self.unscored]), []

    @property
    def open_since(self) -> datetime:
        """Sessions that ended before this are seldom built again. A local day's log, or a late one, spans UTC days."""
        return self.recent(_OPEN_DAYS, None).start - timedelta(hours=1)

    def recent(self, days: int, as_of: date | None) -> Window:
        first, last = recent_days(self.days, days, as_of)
        return Window(midnight(first), midnight(last) + DAY - DAY.resolution)


class OpenBatch(BaseModel):
    """An ingest that has begun to write."""

    number: int
    replaced: list[tuple[str, int, int]]
    """Site, source and first offset of the rows that it supersedes."""


class Basis(BaseModel):
    """What verdicts rest on, beside the sessions."""

    version: int | None = None
    is_starter: bool = False
    allowlists: str = ""
    ranges: str = ""

    def follows(self, earlier: "Basis") -> bool:
        """Whether verdicts from the earlier basis may stand for older days."""
        newer = self.version == earlier.version or (
            not earlier.is_starter and 0 < (earlier.version or 0) < (self.version or 0)
        )
        return newer and self.allowlists == earlier.allowlists


class Progress(BaseModel):
    format_version: int = FORMAT_VERSION
    saves: int = 0
    sites: dict[str, SiteProgress] = {}
    open_batch: OpenBatch | None = None
    feature_hash: str = ""
    visitor: str = "address_and_agent"
    """What told visitors apart when the sessions were built."""
    builds: int = 0
    """How often the sessions or the corrections have changed."""
    scored_with: Basis = Basis()

    @property
    def all_scored(self) -> bool:
        return all(site.built_with and not site.changed_days and not site.unscored for site in self.sites.values())

    def as_built(self, settings: Settings) -> Settings:
        """For readers of the sessions, who may not have been given the settings that built them."""
        return settings.changed(sessions={"visitor": self.visitor})

    def scored_sites(self, only: str | None) -> list[str]:
        self.require_verdicts()
        self.require_site(only)
        return [name for name in self.sites if only in (None, name)]

    def require_site(self, name: str | None) -> None:
        if name is not None and name not in self.sites:
            raise UserError(f"There is no site {name!r}. The workspace has {shortened(', '.join(self.sites), 200)}.")

    def require_requests(self) -> None:
        if not self.sites:
            raise UserError("The workspace has no requests yet. Run `tsfinder ingest LOGS` first.")

    def require_sessions(self) -> None:
        self.require_requests()
        if any(site.changed_days or not site.built_with for site in self.sites.values()):
            raise UserError("Some requests have no sessions yet. Run `tsfinder features` first.")

    def require_verdicts(self) -> None:
        self.require_sessions()
        if not self.all_scored:
            raise UserError("Some sessions have no verdict yet. Run `tsfinder score` first.")


class ProgressFile(Protocol):
    def load(self) -> Progress: ...

    def save(self, progress: Progress) -> None: ...


class LocalProgressFile:
    """In a mounted folder, where it needs no Spark. Each save is a new numbered file."""

    def __init__(self, tables: Path) -> None:
        self._folder = tables / _FOLDER

    def load(self) -> Progress:
        # Tables that were copied from remote storage bring the other kind of save with them.
        files = [*sorted(self._folder.glob("[0-9]*.json"))[-1:], *self._folder.glob("[01]/part-*")]
        return _latest([file.read_text("utf-8") for file in files], self._folder)

    def save(self, progress: Progress) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        older = sorted(self._folder.glob("[0-9]*.json"))
        with replacing(self._folder / f"{int(older[-1].stem) + 1 if older else 1:012}.json") as draft:
            draft.write_text(_next_save(progress), "utf-8")
        for file in older:
            file.unlink()


class RemoteProgressFile:
    """Through Spark, which cannot replace a file atomically. Saves take turns between two folders, so one is whole."""

    def __init__(self, tables: "Tables") -> None:
        self._tables = tables

    def load(self) -> Progress:
        return _latest(self._tables.texts(_FOLDER), self._tables.root)

    def save(self, progress: Progress) -> None:
        text = _next_save(progress)
        self._tables.save_text(f"{_FOLDER}/{progress.saves % 2}", text)


def _next_save(progress: Progress) -> str:
    progress.saves, progress.format_version = progress.saves + 1, FORMAT_VERSION
    return progress.model_dump_json(by_alias=True)


def _latest(texts: list[str], where: object) -> Progress:
    if not texts:
        return Progress()
    content = max(map(json.loads, texts), key=lambda content: content.get("saves", 0))
    check_format(content["format_version"], where)
    return Progress.model_validate(content)
