"""Putting the sources of labels in order."""

import codecs
import csv
import hashlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tsfinder import config
from tsfinder.columns import distinct_rows, flags, with_columns
from tsfinder.errors import UserError
from tsfinder.labels.agent_lists import list_versions, listed
from tsfinder.labels.browscap import Browscap
from tsfinder.labels.declared import declared
from tsfinder.labels.label import AGENT_LISTS, CRAWLER, HUMAN, OVERRIDE, ROBOTS_TXT, STRUCTURE, UNKNOWN, UNLISTED, Label
from tsfinder.labels.overrides import Overrides
from tsfinder.schemas import LABEL
from tsfinder.sessions.splitting import Sessions
from tsfinder.sessions.table import describe


class Labeller:
    """Holds the contents of the user's files, so it can be sent to tasks that cannot see them."""

    def __init__(self, settings: config.Labels) -> None:
        overrides, browscap = read_text(settings.file, "labels.file"), read_text(settings.browscap, "labels.browscap")
        self._overrides = None if overrides is None else Overrides(overrides)
        try:
            self._browscap = None if browscap is None else Browscap(browscap)
        except csv.Error as error:
            raise UserError(f"labels.browscap is not valid CSV: {error}.") from None
        contents = [hashlib.sha256((text or "").encode()).hexdigest() for text in (overrides, browscap)]
        self.digest = config.digest(contents, list_versions(), settings.robots_txt)
        """Changes when the lists, the user's files or the settings might change a label."""

    def of_agent(self, agent: str | None, lists_only: bool = False) -> Label:
        """None is an agent that the log does not record, which says nothing. The paper goes by `lists_only`."""
        if agent is None:
            return UNKNOWN
        label = listed(agent) if lists_only else declared(agent)
        if label and label.source != STRUCTURE:
            return label
        return (self._browscap and self._browscap.listed(agent)) or label or Label(HUMAN, UNLISTED)

    def of_sessions(self, sessions: Sessions, lists_only: bool = False) -> dict[str, pa.Array]:
        """The label columns, before /robots.txt is considered. A session by address takes its first listed agent."""
        requests = sessions.requests
        agents, codes = distinct_rows(requests.select(["user_agent", "agent_logged"]))
        stated = pc.if_else(agents["agent_logged"], pc.fill_null(agents["user_agent"], ""), None)
        by_agent = pa.array([self.of_agent(agent, lists_only) for agent in stated.to_pylist()], LABEL)
        is_listed = flags(pc.equal(by_agent.field("label"), CRAWLER))[codes]
        first_listed = np.minimum.reduceat(np.where(is_listed, np.arange(len(codes)), len(codes)), sessions.first)
        labels = by_agent.take(codes[np.where(first_listed < len(codes), first_listed, sessions.first)])
        if self._overrides:
            labels = pc.coalesce(self._overrides.labels(pa.table(describe(sessions))), labels)
        return dict(zip(LABEL.names, labels.flatten(), strict=True))


def carried_over(sessions: pa.Table, stored: pa.Table | None) -> pa.Table:
    """A session that goes on from a `stored` one keeps the label that its earlier requests gave it."""
    if stored is None:
        return sessions
    earlier = stored.select(LABEL.names).take(
        pc.index_in(sessions["session_id"], stored["session_id"].combine_chunks())
    )
    keeps = flags(pc.is_in(earlier["label_source"], pa.array([*AGENT_LISTS, OVERRIDE])))
    newly_listed = flags(pc.is_in(sessions["label_source"], pa.array(AGENT_LISTS)))
    keeps |= flags(pc.equal(earlier["label_source"], ROBOTS_TXT)) & ~newly_listed
    return with_columns(sessions, {name: pc.if_else(keeps, earlier[name], sessions[name]) for name in LABEL.names})


def read_text(file: Path | None, setting: str) -> str | None:
    if file is None:
        return None
    try:
        content = file.expanduser().read_bytes()
        return content.decode(
            "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        )
    except OSError as error:
        raise UserError(f"Cannot read {setting} = {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{setting} = {file} is not UTF-8. Save it as CSV in UTF-8.") from None
