"""The stages' results on standard output."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tsfinder.cli.common import DEFAULT_WORKSPACE
from tsfinder.text import counted, printable

if TYPE_CHECKING:
    from tsfinder.logs.survey import Skipped
    from tsfinder.logs.tally import Tally
    from tsfinder.stages.ingest import Ingested
    from tsfinder.stages.modelling import Trained
    from tsfinder.stages.score import Scored


METRICS = {"precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}


def say(line: str = "", bold: bool | None = None) -> None:
    click.secho(printable(line), bold=bold)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Never wraps or cuts a row, so that it reads the same in a log file. The first `left` columns align left."""
    cells = [list(header), *([f"{c:,}" if isinstance(c, int) else printable(str(c)) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = (
            c.ljust(w) if index < left else c.rjust(w) for index, (c, w) in enumerate(zip(row, widths, strict=True))
        )
        click.secho("  " + "  ".join(padded).rstrip(), bold=number == 0)


def accounting(tally: "Tally") -> str:
    parts = [counted(tally.requests, "request"), counted(tally.rejects, "reject"), counted(tally.blanks, "blank")]
    parts += [counted(tally.directives, "directive"), *[f"{tally.expired:,} expired"] * bool(tally.expired)]
    return f"{counted(tally.lines, 'line')} = {' + '.join(parts)}"


def ingested(results: Mapping[str, "Ingested"]) -> None:
    from tsfinder.logs.tally import Tally

    total = Tally()
    for result in results.values():
        total += result.total
    say(f"Read {accounting(total)}" if total.lines else "No new lines. Nothing was changed.")
    if total.lines:
        rows = (
            (site, ", ".join(t.formats), len(result.files), t.lines, t.requests, t.rejects, t.blanks, t.directives)
            for site, result in results.items()
            for t in [result.total]
        )
        table(("Site", "Format", "Files", "Lines", "Requests", "Rejects", "Blanks", "Directives"), rows, left=2)
    for site, result in results.items():
        if result.plan.known:
            say(f"  {site}: {counted(len(result.plan.known), 'file')} had only lines that were already read.")
        if result.plan.reread:
            say(
                f"  {site}: {counted(len(result.plan.reread), 'file')} read again, as the ingest settings have changed."
            )
        if not (result.files or result.plan.known):
            say(f"  {site}: no logs were found.")
        for each in result.skipped:
            say(f"  {skipped(each)}")
    say()


def skipped(file: "Skipped") -> str:
    return printable(f"Skipped {file.name}: {file.reason}")


def metric_cells(metrics: Mapping[str, float]) -> list[str]:
    return [f"{metrics[key]:.3f}" if key in metrics else "" for key in METRICS]


def trained(result: "Trained") -> None:
    say(result.outcome)
    if result.tested:
        say("On each site's latest sessions that have a label, which are the easier ones:")
        rows = ((site, counts.sessions, *metric_cells(counts.summary())) for site, counts in result.tested.items())
        table(("Site", "Sessions", *METRICS.values()), rows)
    say()


def scored(result: "Scored") -> None:
    from tsfinder.report.traffic import GROUPS

    if result.is_starter:
        say(f"Verdicts, with the starter weights as model version {result.version}, until a model is trained:")
    elif result.version:
        say(f"Verdicts, with model version {result.version}:")
    else:
        say("Verdicts from lists and groups alone, as there is no model:")
    rows = ((site, t.sessions.total(), *(t.sessions[group] for group in GROUPS)) for site, t in result.traffic.items())
    table(("Site", "Sessions", *GROUPS.values()), rows)
    say()


def next_steps(workspace: Path) -> None:
    option = "" if workspace == DEFAULT_WORKSPACE else f" --workspace {shlex.quote(str(workspace))}"
    say("Next:")
    say(f"  the report      {workspace / 'report.html'}")
    say(f"  who is at work  tsfinder actors{option}")
    say(f"  what changed    tsfinder changes{option}")
    say(f"  what to stop    tsfinder rules{option}")
    say(f"  one visitor     tsfinder explain ADDRESS{option}")
    say(f"  every verdict   tsfinder export sessions --output sessions.csv{option}")
    say(f"  the training    tsfinder ui{option}")
