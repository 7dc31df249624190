"""Recording a user's correction."""

from datetime import date

from tsfinder.errors import UserError
from tsfinder.schemas import CORRECTIONS
from tsfinder.sessions.windows import DAY, Window, midnight
from tsfinder.stages.batches import settled_progress
from tsfinder.stages.explain import client_at, find_visitor
from tsfinder.stages.workspace import Workspace
from tsfinder.storage.reader import all_rows


def correct(
    workspace: Workspace,
    address: str,
    label: str | None,
    site: str | None,
    agent: str | None,
    days: tuple[date | None, date | None],
) -> tuple[int, Window]:
    """Returns how many sessions it covers, and its range. Without `days` that is from the first of them to the last."""
    client, progress = client_at(address), settled_progress(workspace)
    sessions = find_visitor(workspace, progress, client, site, agent)
    earlier = all_rows(workspace.reader, CORRECTIONS)
    withdrawn = [row for row in earlier if row["client_ip"] == client and not label]
    window = Window(
        midnight(days[0]) if days[0] else min(row["start"] for row in (*sessions, *withdrawn)),
        midnight(days[1]) + DAY - DAY.resolution if days[1] else max(row["end"] for row in (*sessions, *withdrawn)),
    )
    sessions = [row for row in sessions if row["end"] >= window.start and row["start"] <= window.end]
    if not sessions or window.start > window.end:
        raise UserError(
            f"{address} has no sessions from {window.start.date()} to {window.end.date()}. Check the dates."
        )
    number = 1 + max((row["number"] for row in earlier), default=0)
    shared = {"number": number, "client_ip": client, "label": label, **vars(window)}
    visitors = {(row["site"], row["user_agent"] if agent else None) for row in sessions}
    for name, _ in visitors:
        progress.sites[name].add_unscored([window])
    progress.builds += 1
    workspace.progress.save(progress)
    workspace.tables.write_rows(CORRECTIONS, [shared | {"site": name, "user_agent": whose} for name, whose in visitors])
    from tsfinder.stages.score import score  # only now, so that a mistake above waits for neither Spark nor MLflow

    score(workspace, None)
    return len(sessions), window
