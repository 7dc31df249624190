"""What each stage still has to do, kept beside the tables.

A stage records work for the next one before it commits, and crosses off its own after. A crash in between only
repeats work that is safe to repeat.
"""

import json
from datetime import date

from pydantic import BaseModel, Field
from pyspark import SparkContext

from tsfinder.config import Settings
from tsfinder.errors import UserError
from tsfinder.schemas import FORMAT_VERSION
from tsfinder.sessions.windows import DAY, Window, merged, midnight, recent_days
from tsfinder.spark.folder import Folder
from tsfinder.stages.workspace import check_format
from tsfinder.text import shortened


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
    unscored: list[Window] = []
    expired_before: date | None = None

    def add_unscored(self, windows: list[Window]) -> None:
        self.unscored = merged([*self.unscored, *windows])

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
    allowlists: str = ""
    ranges: str = ""

    def follows(self, earlier: "Basis") -> bool:
        """Whether verdicts from the earlier basis may stand for older days."""
        newer = self.version == earlier.version or 0 < (earlier.version or 0) < (self.version or 0)
        return newer and self.allowlists == earlier.allowlists


class Progress(BaseModel):
    format_version: int = FORMAT_VERSION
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


class ProgressFile:
    """Each save is a new numbered file, because not every file system can replace one atomically."""

    def __init__(self, context: SparkContext, tables_root: str) -> None:
        self._root = tables_root
        self._folder = Folder(context, f"{tables_root.rstrip('/')}/_progress")

    def load(self) -> Progress:
        names = self._folder.names(".json")
        if not names:
            return Progress()
        content = json.loads(self._folder.read(names[-1]))
        check_format(content["format_version"], self._root)
        return Progress.model_validate(content)

    def save(self, progress: Progress) -> None:
        older = self._folder.names(".json")
        number = int(older[-1].removesuffix(".json")) + 1 if older else 1
        self._folder.add(f"{number:012}.json", progress.model_dump_json(by_alias=True).encode())
        for name in older:
            self._folder.remove(name)
