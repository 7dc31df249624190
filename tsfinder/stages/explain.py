"""A visitor's sessions, with their trees and reasons."""

from collections.abc import Sequence

from tsfinder.errors import UserError
from tsfinder.logs.addresses import canonical
from tsfinder.report.cases import Case
from tsfinder.report.overview import Row
from tsfinder.spark import summaries
from tsfinder.spark.cases import cases
from tsfinder.stages.progress import Progress
from tsfinder.stages.workspace import Workspace
from tsfinder.tracking.registry import Registry


def explain(workspace: Workspace, address: str, site: str | None, limit: int) -> tuple[list[Row], list[Case]]:
    """All of its verdicts, and the latest `limit` of them in full."""
    progress = workspace.progress.load()
    sessions, people = find_visitor(workspace, progress, address, site, None)
    shown = sorted(sessions, key=lambda row: row["start"])[-limit:]
    found = explained(
        workspace, progress, shown, [row for name in {row["site"] for row in shown} for row in people[name]]
    )
    return sessions, [found[row["session_id"]] for row in shown]


def find_visitor(
    workspace: Workspace, progress: Progress, address: str, site: str | None, agent: str | None
) -> tuple[list[Row], dict[str, list[Row]]]:
    """Its verdicts, of which there is at least one, and each site's people. `agent` is any part of the agent."""
    progress.require_verdicts()
    progress.require_site(site)
    if not (client := canonical(address)):
        raise UserError(f"{address!r} is not an address or a host name. For a whole network, use labels.file.")
    sessions, people = summaries.sessions_and_people(workspace.tables, client)
    sessions = [row for row in sessions if site in (None, row["site"]) and (agent or "") in (row["user_agent"] or "")]
    if not sessions:
        narrowed = f" at {site}" * bool(site) + f" with {agent!r} in its agent" * bool(agent)
        raise UserError(
            f"{client} has no sessions{narrowed}. The report and `tsfinder export sessions` name addresses."
        )
    return sessions, people


def explained(
    workspace: Workspace, progress: Progress, sessions: Sequence[Row], people: Sequence[Row]
) -> dict[str, Case]:
    """By session id, each under the model version that scored it."""
    registry = Registry(workspace.store)
    versions = {row["model_version"] for row in sessions} & {version.number for version in registry.versions()}
    models = {number: registry.load(number) for number in versions}
    return cases(workspace.tables, sessions, people, models, progress.as_built(workspace.settings))
