"""The stages that only read: the report and the exports."""

from pathlib import Path

from tsfinder.report.exports import write_sessions
from tsfinder.report.page import write_page
from tsfinder.report.traffic import Traffic, traffic_by_site
from tsfinder.schemas import SESSIONS, VERDICTS
from tsfinder.spark import summaries
from tsfinder.stages.workspace import Workspace

_HEAVIEST = 10


def report(workspace: Workspace, traffic: dict[str, Traffic] | None = None) -> Path:
    """`traffic` saves counting again what `score` has just counted."""
    workspace.progress.load().require_verdicts()
    verdicts = workspace.tables.read(VERDICTS)
    traffic = traffic or traffic_by_site(summaries.daily_verdicts(workspace.tables))
    write_page(
        workspace.report_file,
        traffic,
        summaries.heaviest_undeclared(verdicts, _HEAVIEST),
        summaries.campaigns(verdicts, _HEAVIEST),
    )
    return workspace.report_file


def export_sessions(workspace: Workspace, file: Path) -> int:
    workspace.progress.load().require_verdicts()
    tables = workspace.tables
    return write_sessions(summaries.session_batches(tables.read(SESSIONS), tables.read(VERDICTS)), file)
