"""The commands about one visitor."""

from collections import Counter
from datetime import date
from typing import TYPE_CHECKING

import click

from tsfinder.cli.common import Options, date_option, with_options
from tsfinder.cli.printing import say, table
from tsfinder.text import counted, duration, shortened

if TYPE_CHECKING:
    from tsfinder.report.cases import Case

_site_option = click.option("--site", metavar="NAME", help="Only at this site.")


@click.command()
@click.argument("address")
@_site_option
@click.option("--limit", type=click.IntRange(1), default=5, show_default=True, help="Sessions to show, the latest.")
@with_options
def explain(options: Options, address: str, site: str | None, limit: int) -> None:
    """Show a visitor's sessions, with their trees, scores and reasons."""
    workspace = options.open()
    from tsfinder.stages.explain import explain

    sessions, cases = explain(workspace, address, site, limit)
    verdicts = Counter(row["verdict"] for row in sessions)
    say(
        f"{sessions[0]['client_ip']} made {counted(sum(row['requests'] for row in sessions), 'request')} in "
        f"{counted(len(sessions), 'session')}: {', '.join(f'{n:,} {name}' for name, n in verdicts.most_common())}."
    )
    if len(cases) < len(sessions):
        say(f"Here are the latest {len(cases)}; --limit shows more.")
    for case in cases:
        _print_case(case)


def _print_case(case: "Case") -> None:
    from tsfinder.report.cases import as_tree

    row = case.session
    score = "" if row["score"] is None else f", score {row['score']:.3f} by model version {row['model_version']}"
    say()
    say(f"{row['site']}, {row['start']:%Y-%m-%d %H:%M:%S} UTC: {row['verdict']} ({row['basis']}){score}", bold=True)
    say(
        f"  Agent: {shortened(row['user_agent'] or 'none', 200)}" + (f" ({row['identity']})" if row["identity"] else "")
    )
    say(f"  {shortened(case.rule, 300)}")
    if case.reasons:
        say()
        reasons = ((why.subject, why.value, why.typical, f"{why.push:+.1f}") for why in case.reasons)
        table(("What moved its score", "Here", "People", "Log-odds"), reasons)
    say()
    say(f"  {counted(row['requests'], 'request')} in {duration((row['end'] - row['start']).total_seconds())}:")
    for branches, step in as_tree(case.steps):
        origin = f"  from {shortened(step.referrer, 60)}" if step.referrer and step.parent is None else ""
        say(f"  {duration(step.seconds):>8}  {step.status or '-':>3}  {branches}{shortened(step.request, 80)}{origin}")
    if row["requests"] > len(case.steps):
        say(f"  {'':>8}  and {row['requests'] - len(case.steps):,} more")


@click.command()
@click.argument("address")
@click.option(
    "--as", "label", required=True, type=click.Choice(["crawler", "human", "none"]), help="none withdraws it."
)
@_site_option
@click.option("--agent", metavar="TEXT", help="Only the visitors whose agent contains this.")
@date_option("--since", "Its first day. By default it starts with the visitor's first session.")
@date_option("--until", "Its last day, which can be in the future. By default it ends with the latest session.")
@with_options
def correct(
    options: Options,
    address: str,
    label: str,
    site: str | None,
    agent: str | None,
    since: date | None,
    until: date | None,
) -> None:
    """Overrule a visitor's verdicts. The next training learns from it."""
    with options.writing(spark=False) as workspace:
        from tsfinder.stages.correct import correct

        count, window = correct(workspace, address, None if label == "none" else label, site, agent, (since, until))
    outcome = "no correction" if label == "none" else f"the correction {label}"
    say(f"From {window.start.date()} to {window.end.date()}, {address} now has {outcome}: {counted(count, 'session')}.")
    say("`tsfinder report` and the exports show it when they are next written.")


COMMANDS = (explain, correct)
