"""A visitor's sessions, with their trees and reasons."""

from collections.abc import Sequence

import pyarrow.compute as pc

from tsfinder.errors import UserError
from tsfinder.logs.addresses import canonical
from tsfinder.report.cases import Case
from tsfinder.report.overview import Row, latest, latest_people
from tsfinder.schemas import VERDICTS
from tsfinder.sessions.windows import ALL_TIME
from tsfinder.stages.cases import cases
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.periods import Period
from tsfinder.storage.reader import totals
from tsfinder.verdicts.decision import BEHAVIOUR


def explain(workspace: Workspace, address: str, site: str | None, limit: int) -> tuple[list[Row], list[Case]]:
    """All of its verdicts, and the latest `limit` of them in full."""
    client, progress = client_at(address), workspace.progress.load()
    sessions = find_visitor(workspace, progress, client, site, None)
    shown = sorted(sessions, key=lambda row: row["start"])[-limit:]
    sites = Period({row["site"]: [ALL_TIME] for row in shown if row["basis"] == BEHAVIOUR})
    people = totals(workspace.reader.summaries(VERDICTS, VERDICTS.schema.names, latest_people, sites), list)
    found = explained(workspace, progress, shown, [row for rows in people.values() for row in latest(rows)])
    return sessions, [found[row["session_id"]] for row in shown]


def client_at(address: str) -> str:
    if not (client := canonical(address)):
        raise UserError(f"{address!r} is not an address or a host name. For a whole network, use labels.file.")
    return client


def find_visitor(
    workspace: Workspace, progress: Progress, client: str, site: str | None, agent: str | None
) -> list[Row]:
    """Its verdicts in order, of which there is at least one. `agent` is any part of the agent."""
    progress.require_verdicts()
    progress.require_site(site)
    found = workspace.reader.summaries(
        VERDICTS, VERDICTS.schema.names, lambda part: part.filter(pc.field("client_ip") == client).to_pylist()
    )
    sessions = [row for rows in totals(found, list).values() for row in rows]
    sessions = [row for row in sessions if site in (None, row["site"]) and (agent or "") in (row["user_agent"] or "")]
    if not sessions:
        narrowed = f" at {site}" * bool(site) + f" with {agent!r} in its agent" * bool(agent)
        raise UserError(
            f"{client} has no sessions{narrowed}. The report and `tsfinder export sessions` name addresses."
        )
    return sorted(sessions, key=lambda row: (row["site"], row["start"], row["session_id"]))


def explained(
    workspace: Workspace, progress: Progress, sessions: Sequence[Row], people: Sequence[Row]
) -> dict[str, Case]:
    """By session id, each under the model version that scored it."""
    models = {}
    if used := {row["model_version"] for row in sessions if row["basis"] == BEHAVIOUR}:
        from tsfinder.tracking.registry import Registry  # MLflow takes seconds to import

        registry = Registry(workspace.store)
        models = {v.number: registry.load(v.number) for v in registry.versions() if v.number in used}
    return cases(workspace.reader, sessions, people, models, progress.as_built(workspace.settings))
